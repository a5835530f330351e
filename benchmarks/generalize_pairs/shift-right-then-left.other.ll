define i16 @src(i16 %x) {
  %s = lshr i16 %x, 7
  %r = shl i16 %s, 3
  ret i16 %r
}

define i16 @tgt(i16 %x) {
  %s = lshr i16 %x, 4
  %r = and i16 %s, 4088
  ret i16 %r
}
