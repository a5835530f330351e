define i1 @src(i8 %x) {
  %s = sext i8 %x to i32
  %r = icmp sgt i32 %s, -17
  ret i1 %r
}

define i1 @tgt(i8 %x) {
  %r = icmp sgt i8 %x, -17
  ret i1 %r
}
