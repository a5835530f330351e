define i1 @src(i8 %x) {
  %m = mul i8 %x, 11
  %r = icmp eq i8 %m, 0
  ret i1 %r
}

define i1 @tgt(i8 %x) {
  %r = icmp eq i8 %x, 0
  ret i1 %r
}
