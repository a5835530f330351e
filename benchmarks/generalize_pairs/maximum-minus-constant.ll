define i8 @src(i8 %x) {
  %m = call i8 @llvm.umax.i8(i8 %x, i8 42)
  %r = add i8 %m, -42
  ret i8 %r
}

define i8 @tgt(i8 %x) {
  %r = call i8 @llvm.usub.sat.i8(i8 %x, i8 42)
  ret i8 %r
}
