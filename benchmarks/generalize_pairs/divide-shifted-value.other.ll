define i64 @src(i64 %x) {
  %s = lshr i64 %x, 5
  %r = udiv i64 %s, 7
  ret i64 %r
}

define i64 @tgt(i64 %x) {
  %r = udiv i64 %x, 224
  ret i64 %r
}
