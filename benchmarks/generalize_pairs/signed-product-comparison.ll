define i1 @src(i32 %x) {
  %m = mul nsw i32 %x, 12
  %r = icmp sgt i32 %m, 100
  ret i1 %r
}

define i1 @tgt(i32 %x) {
  %r = icmp sgt i32 %x, 8
  ret i1 %r
}
