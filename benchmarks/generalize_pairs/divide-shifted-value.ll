define i32 @src(i32 %x) {
  %s = lshr i32 %x, 2
  %r = udiv i32 %s, 15
  ret i32 %r
}

define i32 @tgt(i32 %x) {
  %r = udiv i32 %x, 60
  ret i32 %r
}
