define i32 @src(i32 %x) {
  %l = urem i32 %x, 7
  %d = udiv i32 %x, 7
  %h = urem i32 %d, 12
  %m = mul i32 %h, 7
  %r = add i32 %l, %m
  ret i32 %r
}

define i32 @tgt(i32 %x) {
  %r = urem i32 %x, 84
  ret i32 %r
}
