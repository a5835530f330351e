define i1 @src(i32 %x) {
  %s = lshr i32 %x, 4
  %r = icmp ugt i32 %s, 9
  ret i1 %r
}

define i1 @tgt(i32 %x) {
  %r = icmp ugt i32 %x, 159
  ret i1 %r
}
