define i1 @src(i32 %x, i32 %y) {
  %a = add nsw i32 %x, 30
  %b = add nsw i32 %y, 12
  %r = icmp slt i32 %a, %b
  ret i1 %r
}

define i1 @tgt(i32 %x, i32 %y) {
  %a = add nsw i32 %x, 18
  %r = icmp slt i32 %a, %y
  ret i1 %r
}
