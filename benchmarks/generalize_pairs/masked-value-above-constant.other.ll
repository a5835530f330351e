define i1 @src(i16 %x) {
  %a = and i16 %x, 341
  %r = icmp ugt i16 %a, 15
  ret i1 %r
}

define i1 @tgt(i16 %x) {
  %a = and i16 %x, 336
  %r = icmp ne i16 %a, 0
  ret i1 %r
}
