define i1 @src(i32 %x) {
  %d = sdiv exact i32 %x, -6
  %r = icmp eq i32 %d, 11
  ret i1 %r
}

define i1 @tgt(i32 %x) {
  %r = icmp eq i32 %x, -66
  ret i1 %r
}
