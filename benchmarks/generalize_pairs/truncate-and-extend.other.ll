define i64 @src(i64 %x) {
  %t = trunc i64 %x to i16
  %r = zext i16 %t to i64
  ret i64 %r
}

define i64 @tgt(i64 %x) {
  %r = and i64 %x, 65535
  ret i64 %r
}
