define i1 @src(i8 %x) {
  %a = icmp eq i8 %x, 65
  %b = icmp eq i8 %x, 97
  %r = or i1 %a, %b
  ret i1 %r
}

define i1 @tgt(i8 %x) {
  %m = and i8 %x, -33
  %r = icmp eq i8 %m, 65
  ret i1 %r
}
