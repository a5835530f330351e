define i1 @src(i32 %x) {
  %s = lshr i32 %x, 4
  %m = and i32 %s, 15
  %r = icmp eq i32 %m, 9
  ret i1 %r
}

define i1 @tgt(i32 %x) {
  %m = and i32 %x, 240
  %r = icmp eq i32 %m, 144
  ret i1 %r
}
