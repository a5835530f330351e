define i16 @src(i16 %x) {
  %a = and i16 %x, 8
  %r = call i16 @llvm.ctpop.i16(i16 %a)
  ret i16 %r
}

define i16 @tgt(i16 %x) {
  %a = and i16 %x, 8
  %r = lshr exact i16 %a, 3
  ret i16 %r
}
