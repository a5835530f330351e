define i1 @src(i32 %x) {
  %s = sext i32 %x to i64
  %r = icmp sgt i64 %s, 123456
  ret i1 %r
}

define i1 @tgt(i32 %x) {
  %r = icmp sgt i32 %x, 123456
  ret i1 %r
}
