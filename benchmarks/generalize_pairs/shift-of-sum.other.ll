define i16 @src(i16 %x) {
  %a = add i16 %x, 11
  %r = shl i16 %a, 2
  ret i16 %r
}

define i16 @tgt(i16 %x) {
  %s = shl i16 %x, 2
  %r = add i16 %s, 44
  ret i16 %r
}
