define i1 @src(i64 %x) {
  %m = srem i64 %x, 1024
  %r = icmp eq i64 %m, 0
  ret i1 %r
}

define i1 @tgt(i64 %x) {
  %m = and i64 %x, 1023
  %r = icmp eq i64 %m, 0
  ret i1 %r
}
