define i1 @src(i32 %x) {
  %a = and i32 %x, 1020
  %r = icmp ugt i32 %a, 63
  ret i1 %r
}

define i1 @tgt(i32 %x) {
  %a = and i32 %x, 960
  %r = icmp ne i32 %a, 0
  ret i1 %r
}
