define i32 @src(i32 %x) {
  %a = and i32 %x, 4
  %c = icmp eq i32 %a, 0
  %r = select i1 %c, i32 0, i32 128
  ret i32 %r
}

define i32 @tgt(i32 %x) {
  %a = and i32 %x, 4
  %r = shl i32 %a, 5
  ret i32 %r
}
