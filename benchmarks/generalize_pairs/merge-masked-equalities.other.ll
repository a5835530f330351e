define i1 @src(i16 %x) {
  %a = and i16 %x, 240
  %c = icmp eq i16 %a, 48
  %b = and i16 %x, 2565
  %d = icmp eq i16 %b, 513
  %r = and i1 %c, %d
  ret i1 %r
}

define i1 @tgt(i16 %x) {
  %m = and i16 %x, 2805
  %r = icmp eq i16 %m, 561
  ret i1 %r
}
