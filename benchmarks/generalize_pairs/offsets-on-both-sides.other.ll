define i1 @src(i16 %x, i16 %y) {
  %a = add nsw i16 %x, 100
  %b = add nsw i16 %y, 1
  %r = icmp slt i16 %a, %b
  ret i1 %r
}

define i1 @tgt(i16 %x, i16 %y) {
  %a = add nsw i16 %x, 99
  %r = icmp slt i16 %a, %y
  ret i1 %r
}
