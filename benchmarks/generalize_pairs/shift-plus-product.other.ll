define i64 @src(i64 %x) {
  %s = shl nsw i64 %x, 6
  %m = mul nsw i64 %x, 100
  %r = add nsw i64 %s, %m
  ret i64 %r
}

define i64 @tgt(i64 %x) {
  %r = mul i64 %x, 164
  ret i64 %r
}
