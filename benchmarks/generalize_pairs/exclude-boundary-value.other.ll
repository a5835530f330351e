define i1 @src(i64 %x) {
  %a = icmp ult i64 %x, 1001
  %b = icmp ne i64 %x, 1000
  %r = and i1 %a, %b
  ret i1 %r
}

define i1 @tgt(i64 %x) {
  %r = icmp ult i64 %x, 1000
  ret i1 %r
}
