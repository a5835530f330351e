define i32 @src(i32 %x) {
  %r = udiv i32 %x, -100000
  ret i32 %r
}

define i32 @tgt(i32 %x) {
  %c = icmp uge i32 %x, -100000
  %r = zext i1 %c to i32
  ret i32 %r
}
