define i32 @src(i1 %c) {
  %r = select i1 %c, i32 43, i32 42
  ret i32 %r
}

define i32 @tgt(i1 %c) {
  %z = zext i1 %c to i32
  %r = add i32 %z, 42
  ret i32 %r
}
