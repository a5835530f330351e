define i1 @src(i8 %x) {
  %s = ashr i8 %x, 2
  %r = icmp slt i8 %s, 9
  ret i1 %r
}

define i1 @tgt(i8 %x) {
  %r = icmp slt i8 %x, 36
  ret i1 %r
}
