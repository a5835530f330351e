define i1 @src(i32 %x, i32 %y) {
  %a = shl i32 %x, 24
  %b = shl i32 %y, 24
  %r = icmp eq i32 %a, %b
  ret i1 %r
}

define i1 @tgt(i32 %x, i32 %y) {
  %d = xor i32 %x, %y
  %m = and i32 %d, 255
  %r = icmp eq i32 %m, 0
  ret i1 %r
}
