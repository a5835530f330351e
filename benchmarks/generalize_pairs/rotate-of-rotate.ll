define i32 @src(i32 %x) {
  %a = call i32 @llvm.fshl.i32(i32 %x, i32 %x, i32 7)
  %r = call i32 @llvm.fshl.i32(i32 %a, i32 %a, i32 9)
  ret i32 %r
}

define i32 @tgt(i32 %x) {
  %r = call i32 @llvm.fshl.i32(i32 %x, i32 %x, i32 16)
  ret i32 %r
}
