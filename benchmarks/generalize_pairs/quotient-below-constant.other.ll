define i1 @src(i16 %x) {
  %d = udiv i16 %x, 13
  %r = icmp ult i16 %d, 100
  ret i1 %r
}

define i1 @tgt(i16 %x) {
  %r = icmp ult i16 %x, 1300
  ret i1 %r
}
