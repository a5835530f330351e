define i1 @src(i32 %x) {
  %s = lshr i32 %x, 24
  %t = trunc i32 %s to i8
  %r = icmp slt i8 %t, 0
  ret i1 %r
}

define i1 @tgt(i32 %x) {
  %r = icmp slt i32 %x, 0
  ret i1 %r
}
