define i8 @src(i8 %x, i8 %y) {
  %a = and i8 %x, 5
  %b = and i8 %y, 50
  %r = add i8 %a, %b
  ret i8 %r
}

define i8 @tgt(i8 %x, i8 %y) {
  %a = and i8 %x, 5
  %b = and i8 %y, 50
  %r = or disjoint i8 %a, %b
  ret i8 %r
}
