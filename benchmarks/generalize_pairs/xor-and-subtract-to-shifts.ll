define i32 @src(i32 %x) {
  %m = and i32 %x, 255
  %f = xor i32 %m, 128
  %r = add i32 %f, -128
  ret i32 %r
}

define i32 @tgt(i32 %x) {
  %l = shl i32 %x, 24
  %r = ashr i32 %l, 24
  ret i32 %r
}
