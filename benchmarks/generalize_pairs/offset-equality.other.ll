define i1 @src(i8 %x) {
  %a = add nsw i8 %x, 17
  %r = icmp eq i8 %a, 3
  ret i1 %r
}

define i1 @tgt(i8 %x) {
  %r = icmp eq i8 %x, -14
  ret i1 %r
}
