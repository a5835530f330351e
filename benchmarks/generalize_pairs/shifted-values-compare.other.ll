define i1 @src(i16 %x, i16 %y) {
  %a = shl i16 %x, 5
  %b = shl i16 %y, 5
  %r = icmp eq i16 %a, %b
  ret i1 %r
}

define i1 @tgt(i16 %x, i16 %y) {
  %d = xor i16 %x, %y
  %m = and i16 %d, 2047
  %r = icmp eq i16 %m, 0
  ret i1 %r
}
