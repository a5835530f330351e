define i32 @src(i32 %x) {
  %a = and i32 %x, 64
  %r = call i32 @llvm.ctpop.i32(i32 %a)
  ret i32 %r
}

define i32 @tgt(i32 %x) {
  %a = and i32 %x, 64
  %r = lshr exact i32 %a, 6
  ret i32 %r
}
