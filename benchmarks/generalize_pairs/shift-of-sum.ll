define i32 @src(i32 %x) {
  %a = add i32 %x, 3
  %r = shl i32 %a, 3
  ret i32 %r
}

define i32 @tgt(i32 %x) {
  %s = shl i32 %x, 3
  %r = add i32 %s, 24
  ret i32 %r
}
