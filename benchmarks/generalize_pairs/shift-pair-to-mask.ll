define i32 @src(i32 %x) {
  %s = shl i32 %x, 8
  %r = lshr i32 %s, 8
  ret i32 %r
}

define i32 @tgt(i32 %x) {
  %r = and i32 %x, 16777215
  ret i32 %r
}
