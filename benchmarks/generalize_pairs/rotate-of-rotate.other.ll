define i8 @src(i8 %x) {
  %a = call i8 @llvm.fshl.i8(i8 %x, i8 %x, i8 2)
  %r = call i8 @llvm.fshl.i8(i8 %a, i8 %a, i8 3)
  ret i8 %r
}

define i8 @tgt(i8 %x) {
  %r = call i8 @llvm.fshl.i8(i8 %x, i8 %x, i8 5)
  ret i8 %r
}
