define i1 @src(i32 %x) {
  %d = udiv i32 %x, 10
  %r = icmp ult i32 %d, 7
  ret i1 %r
}

define i1 @tgt(i32 %x) {
  %r = icmp ult i32 %x, 70
  ret i1 %r
}
