define i1 @src(i16 %x) {
  %s = lshr i16 %x, 2
  %r = icmp ugt i16 %s, 100
  ret i1 %r
}

define i1 @tgt(i16 %x) {
  %r = icmp ugt i16 %x, 403
  ret i1 %r
}
