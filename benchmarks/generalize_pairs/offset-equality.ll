define i1 @src(i32 %x) {
  %a = add nsw i32 %x, 5
  %r = icmp eq i32 %a, 10
  ret i1 %r
}

define i1 @tgt(i32 %x) {
  %r = icmp eq i32 %x, 5
  ret i1 %r
}
