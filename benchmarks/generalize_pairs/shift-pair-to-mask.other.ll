define i16 @src(i16 %x) {
  %s = shl i16 %x, 3
  %r = lshr i16 %s, 3
  ret i16 %r
}

define i16 @tgt(i16 %x) {
  %r = and i16 %x, 8191
  ret i16 %r
}
