define i64 @src(i16 %x) {
  %z = zext i16 %x to i64
  %a = add i64 %z, 1001
  %r = and i64 %a, 3855
  ret i64 %r
}

define i64 @tgt(i16 %x) {
  %a = add i16 %x, 1001
  %m = and i16 %a, 3855
  %r = zext i16 %m to i64
  ret i64 %r
}
