define i1 @src(i8 %x) {
  %f = xor i8 %x, -128
  %r = icmp ult i8 %f, 20
  ret i1 %r
}

define i1 @tgt(i8 %x) {
  %r = icmp slt i8 %x, -108
  ret i1 %r
}
