define i8 @src(i8 %x) {
  %a = add nuw i8 %x, 15
  %r = call i8 @llvm.umin.i8(i8 %a, i8 42)
  ret i8 %r
}

define i8 @tgt(i8 %x) {
  %m = call i8 @llvm.umin.i8(i8 %x, i8 27)
  %r = add nuw i8 %m, 15
  ret i8 %r
}
