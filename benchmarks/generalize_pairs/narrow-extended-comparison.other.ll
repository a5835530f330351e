define i1 @src(i16 %x) {
  %z = zext i16 %x to i64
  %r = icmp ult i64 %z, 5000
  ret i1 %r
}

define i1 @tgt(i16 %x) {
  %r = icmp ult i16 %x, 5000
  ret i1 %r
}
