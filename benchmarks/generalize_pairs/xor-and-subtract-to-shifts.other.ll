define i16 @src(i16 %x) {
  %m = and i16 %x, 31
  %f = xor i16 %m, 16
  %r = add i16 %f, -16
  ret i16 %r
}

define i16 @tgt(i16 %x) {
  %l = shl i16 %x, 11
  %r = ashr i16 %l, 11
  ret i16 %r
}
