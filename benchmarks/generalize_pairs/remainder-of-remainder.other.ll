define i8 @src(i8 %x) {
  %a = urem i8 %x, 35
  %r = urem i8 %a, 7
  ret i8 %r
}

define i8 @tgt(i8 %x) {
  %r = urem i8 %x, 7
  ret i8 %r
}
