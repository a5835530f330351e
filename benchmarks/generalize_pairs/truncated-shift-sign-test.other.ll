define i1 @src(i64 %x) {
  %s = lshr i64 %x, 48
  %t = trunc i64 %s to i16
  %r = icmp slt i16 %t, 0
  ret i1 %r
}

define i1 @tgt(i64 %x) {
  %r = icmp slt i64 %x, 0
  ret i1 %r
}
