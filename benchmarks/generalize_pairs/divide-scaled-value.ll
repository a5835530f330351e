define i32 @src(i32 %x) {
  %m = mul nsw i32 %x, 12
  %r = sdiv i32 %m, 4
  ret i32 %r
}

define i32 @tgt(i32 %x) {
  %r = mul nsw i32 %x, 3
  ret i32 %r
}
