define i1 @src(i16 %x) {
  %f = xor i16 %x, -32768
  %r = icmp ult i16 %f, -100
  ret i1 %r
}

define i1 @tgt(i16 %x) {
  %r = icmp slt i16 %x, 32668
  ret i1 %r
}
