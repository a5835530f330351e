define i32 @src(i32 %x) {
  %a = and i32 %x, 7
  %r = sub i32 31, %a
  ret i32 %r
}

define i32 @tgt(i32 %x) {
  %a = and i32 %x, 7
  %r = xor i32 %a, 31
  ret i32 %r
}
