define i1 @src(i32 %x) {
  %a = icmp ult i32 %x, 14
  %b = icmp ne i32 %x, 13
  %r = and i1 %a, %b
  ret i1 %r
}

define i1 @tgt(i32 %x) {
  %r = icmp ult i32 %x, 13
  ret i1 %r
}
