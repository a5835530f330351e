define i1 @src(i32 %x) {
  %s = ashr i32 %x, 3
  %r = icmp slt i32 %s, -5
  ret i1 %r
}

define i1 @tgt(i32 %x) {
  %r = icmp slt i32 %x, -40
  ret i1 %r
}
