define i8 @src(i8 %x) {
  %a = and i8 %x, 20
  %r = sub i8 55, %a
  ret i8 %r
}

define i8 @tgt(i8 %x) {
  %a = and i8 %x, 20
  %r = xor i8 %a, 55
  ret i8 %r
}
