define i32 @src(i8 %x) {
  %z = zext i8 %x to i32
  %s = shl i32 %z, 24
  %r = ashr i32 %s, 24
  ret i32 %r
}

define i32 @tgt(i8 %x) {
  %r = sext i8 %x to i32
  ret i32 %r
}
