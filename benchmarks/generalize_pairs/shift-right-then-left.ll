define i32 @src(i32 %x) {
  %s = lshr i32 %x, 5
  %r = shl i32 %s, 2
  ret i32 %r
}

define i32 @tgt(i32 %x) {
  %s = lshr i32 %x, 3
  %r = and i32 %s, 536870908
  ret i32 %r
}
