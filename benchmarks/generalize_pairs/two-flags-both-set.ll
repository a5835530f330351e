define i1 @src(i32 %x) {
  %a = and i32 %x, 2
  %c = icmp ne i32 %a, 0
  %b = and i32 %x, 8
  %d = icmp ne i32 %b, 0
  %r = and i1 %c, %d
  ret i1 %r
}

define i1 @tgt(i32 %x) {
  %m = and i32 %x, 10
  %r = icmp eq i32 %m, 10
  ret i1 %r
}
