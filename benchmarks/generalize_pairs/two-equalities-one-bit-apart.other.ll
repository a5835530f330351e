define i1 @src(i32 %x) {
  %a = icmp eq i32 %x, 1000
  %b = icmp eq i32 %x, 1002
  %r = or i1 %a, %b
  ret i1 %r
}

define i1 @tgt(i32 %x) {
  %m = and i32 %x, -3
  %r = icmp eq i32 %m, 1000
  ret i1 %r
}
