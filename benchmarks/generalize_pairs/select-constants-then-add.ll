define i32 @src(i1 %c) {
  %s = select i1 %c, i32 3, i32 7
  %r = mul i32 %s, 5
  ret i32 %r
}

define i32 @tgt(i1 %c) {
  %r = select i1 %c, i32 15, i32 35
  ret i32 %r
}
