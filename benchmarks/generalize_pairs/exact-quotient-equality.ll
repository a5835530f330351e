define i1 @src(i64 %x) {
  %d = sdiv exact i64 %x, 24
  %r = icmp eq i64 %d, 5
  ret i1 %r
}

define i1 @tgt(i64 %x) {
  %r = icmp eq i64 %x, 120
  ret i1 %r
}
