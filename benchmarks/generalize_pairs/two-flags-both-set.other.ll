define i1 @src(i64 %x) {
  %a = and i64 %x, 1024
  %c = icmp ne i64 %a, 0
  %b = and i64 %x, 16
  %d = icmp ne i64 %b, 0
  %r = and i1 %c, %d
  ret i1 %r
}

define i1 @tgt(i64 %x) {
  %m = and i64 %x, 1040
  %r = icmp eq i64 %m, 1040
  ret i1 %r
}
