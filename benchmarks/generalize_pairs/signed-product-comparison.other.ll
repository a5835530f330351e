define i1 @src(i16 %x) {
  %m = mul nsw i16 %x, 7
  %r = icmp sgt i16 %m, 300
  ret i1 %r
}

define i1 @tgt(i16 %x) {
  %r = icmp sgt i16 %x, 42
  ret i1 %r
}
