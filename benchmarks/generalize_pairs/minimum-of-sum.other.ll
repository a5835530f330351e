define i32 @src(i32 %x) {
  %a = add nuw i32 %x, 100
  %r = call i32 @llvm.umin.i32(i32 %a, i32 1024)
  ret i32 %r
}

define i32 @tgt(i32 %x) {
  %m = call i32 @llvm.umin.i32(i32 %x, i32 924)
  %r = add nuw i32 %m, 100
  ret i32 %r
}
