define i16 @src(i16 %x) {
  %a = and i16 %x, 2
  %c = icmp eq i16 %a, 0
  %r = select i1 %c, i16 0, i16 16
  ret i16 %r
}

define i16 @tgt(i16 %x) {
  %a = and i16 %x, 2
  %r = shl i16 %a, 3
  ret i16 %r
}
