define i32 @src(i32 %x) {
  %o = or i32 %x, 12
  %r = xor i32 %o, 10
  ret i32 %r
}

define i32 @tgt(i32 %x) {
  %a = and i32 %x, -13
  %r = xor i32 %a, 6
  ret i32 %r
}
