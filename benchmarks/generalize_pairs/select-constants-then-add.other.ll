define i8 @src(i1 %c) {
  %s = select i1 %c, i8 -2, i8 9
  %r = mul i8 %s, 11
  ret i8 %r
}

define i8 @tgt(i1 %c) {
  %r = select i1 %c, i8 -22, i8 99
  ret i8 %r
}
