define i1 @src(i32 %x) {
  %d = udiv i32 %x, 10
  %r = icmp eq i32 %d, 7
  ret i1 %r
}

define i1 @tgt(i32 %x) {
  %o = add i32 %x, -70
  %r = icmp ult i32 %o, 10
  ret i1 %r
}
