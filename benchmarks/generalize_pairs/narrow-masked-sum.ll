define i32 @src(i8 %x) {
  %z = zext i8 %x to i32
  %a = add i32 %z, 44
  %r = and i32 %a, 63
  ret i32 %r
}

define i32 @tgt(i8 %x) {
  %a = add i8 %x, 44
  %m = and i8 %a, 63
  %r = zext i8 %m to i32
  ret i32 %r
}
