define i1 @src(i8 %x) {
  %z = zext i8 %x to i32
  %r = icmp ult i32 %z, 100
  ret i1 %r
}

define i1 @tgt(i8 %x) {
  %r = icmp ult i8 %x, 100
  ret i1 %r
}
