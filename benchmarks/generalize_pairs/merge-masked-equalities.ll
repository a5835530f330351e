define i1 @src(i32 %x) {
  %a = and i32 %x, 12
  %c = icmp eq i32 %a, 4
  %b = and i32 %x, 3
  %d = icmp eq i32 %b, 2
  %r = and i1 %c, %d
  ret i1 %r
}

define i1 @tgt(i32 %x) {
  %m = and i32 %x, 15
  %r = icmp eq i32 %m, 6
  ret i1 %r
}
