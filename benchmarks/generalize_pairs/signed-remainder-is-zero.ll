define i1 @src(i32 %x) {
  %m = srem i32 %x, 8
  %r = icmp eq i32 %m, 0
  ret i1 %r
}

define i1 @tgt(i32 %x) {
  %m = and i32 %x, 7
  %r = icmp eq i32 %m, 0
  ret i1 %r
}
