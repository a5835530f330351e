define i32 @src(i32 %x) {
  %a = urem i32 %x, 3600
  %r = urem i32 %a, 60
  ret i32 %r
}

define i32 @tgt(i32 %x) {
  %r = urem i32 %x, 60
  ret i32 %r
}
