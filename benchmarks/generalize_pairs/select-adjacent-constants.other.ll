define i8 @src(i1 %c) {
  %r = select i1 %c, i8 -6, i8 -7
  ret i8 %r
}

define i8 @tgt(i1 %c) {
  %z = zext i1 %c to i8
  %r = add i8 %z, -7
  ret i8 %r
}
