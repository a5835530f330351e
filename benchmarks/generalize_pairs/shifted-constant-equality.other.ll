define i1 @src(i16 %x) {
  %s = shl i16 5, %x
  %r = icmp eq i16 %s, 640
  ret i1 %r
}

define i1 @tgt(i16 %x) {
  %r = icmp eq i16 %x, 7
  ret i1 %r
}
