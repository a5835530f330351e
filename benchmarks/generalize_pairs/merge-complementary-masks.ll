define i32 @src(i32 %x, i32 %y) {
  %a = and i32 %x, 255
  %b = and i32 %y, 65280
  %r = add i32 %a, %b
  ret i32 %r
}

define i32 @tgt(i32 %x, i32 %y) {
  %a = and i32 %x, 255
  %b = and i32 %y, 65280
  %r = or disjoint i32 %a, %b
  ret i32 %r
}
