define i64 @src(i16 %x) {
  %z = zext i16 %x to i64
  %s = shl i64 %z, 48
  %r = ashr i64 %s, 48
  ret i64 %r
}

define i64 @tgt(i16 %x) {
  %r = sext i16 %x to i64
  ret i64 %r
}
