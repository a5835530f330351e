define i32 @src(i8 %x) {
  %s = sext i8 %x to i32
  %r = lshr i32 %s, 31
  ret i32 %r
}

define i32 @tgt(i8 %x) {
  %h = lshr i8 %x, 7
  %r = zext i8 %h to i32
  ret i32 %r
}
