define i16 @src(i16 %x) {
  %l = urem i16 %x, 10
  %d = udiv i16 %x, 10
  %h = urem i16 %d, 6
  %m = mul i16 %h, 10
  %r = add i16 %l, %m
  ret i16 %r
}

define i16 @tgt(i16 %x) {
  %r = urem i16 %x, 60
  ret i16 %r
}
