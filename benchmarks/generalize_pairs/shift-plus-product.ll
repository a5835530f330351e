define i32 @src(i32 %x) {
  %s = shl nsw i32 %x, 3
  %m = mul nsw i32 %x, 5
  %r = add nsw i32 %s, %m
  ret i32 %r
}

define i32 @tgt(i32 %x) {
  %r = mul i32 %x, 13
  ret i32 %r
}
