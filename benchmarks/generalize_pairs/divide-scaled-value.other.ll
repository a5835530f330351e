define i16 @src(i16 %x) {
  %m = mul nsw i16 %x, -35
  %r = sdiv i16 %m, 7
  ret i16 %r
}

define i16 @tgt(i16 %x) {
  %r = mul nsw i16 %x, -5
  ret i16 %r
}
