define i1 @src(i32 %x) {
  %s = shl i32 6, %x
  %r = icmp eq i32 %s, 96
  ret i1 %r
}

define i1 @tgt(i32 %x) {
  %r = icmp eq i32 %x, 4
  ret i1 %r
}
