define i8 @src(i8 %x) {
  %r = udiv i8 %x, -56
  ret i8 %r
}

define i8 @tgt(i8 %x) {
  %c = icmp uge i8 %x, -56
  %r = zext i1 %c to i8
  ret i8 %r
}
