define i64 @src(i16 %x) {
  %s = sext i16 %x to i64
  %r = lshr i64 %s, 63
  ret i64 %r
}

define i64 @tgt(i16 %x) {
  %h = lshr i16 %x, 15
  %r = zext i16 %h to i64
  ret i64 %r
}
