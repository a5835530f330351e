define i8 @src(i8 %x) {
  %o = or i8 %x, 33
  %r = xor i8 %o, 7
  ret i8 %r
}

define i8 @tgt(i8 %x) {
  %a = and i8 %x, -34
  %r = xor i8 %a, 38
  ret i8 %r
}
