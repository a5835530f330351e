define i64 @src(i64 %x) {
  %l = and i64 %x, 15
  %c = icmp eq i64 %l, 0
  %a = add i64 %x, 16
  %h = and i64 %a, -16
  %r = select i1 %c, i64 %x, i64 %h
  ret i64 %r
}

define i64 @tgt(i64 %x) {
  %a = add i64 %x, 15
  %r = and i64 %a, -16
  ret i64 %r
}
