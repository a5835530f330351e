define i1 @src(i32 %x) {
  %m = mul i32 %x, 37
  %r = icmp eq i32 %m, 0
  ret i1 %r
}

define i1 @tgt(i32 %x) {
  %r = icmp eq i32 %x, 0
  ret i1 %r
}
