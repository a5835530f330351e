define i1 @src(i16 %x) {
  %s = lshr i16 %x, 3
  %m = and i16 %s, 21
  %r = icmp eq i16 %m, 5
  ret i1 %r
}

define i1 @tgt(i16 %x) {
  %m = and i16 %x, 168
  %r = icmp eq i16 %m, 40
  ret i1 %r
}
