define i32 @src(i32 %x) {
  %m = call i32 @llvm.umax.i32(i32 %x, i32 1000)
  %r = add i32 %m, -1000
  ret i32 %r
}

define i32 @tgt(i32 %x) {
  %r = call i32 @llvm.usub.sat.i32(i32 %x, i32 1000)
  ret i32 %r
}
