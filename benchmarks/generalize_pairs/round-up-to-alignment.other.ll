define i32 @src(i32 %x) {
  %l = and i32 %x, 4095
  %c = icmp eq i32 %l, 0
  %a = add i32 %x, 4096
  %h = and i32 %a, -4096
  %r = select i1 %c, i32 %x, i32 %h
  ret i32 %r
}

define i32 @tgt(i32 %x) {
  %a = add i32 %x, 4095
  %r = and i32 %a, -4096
  ret i32 %r
}
