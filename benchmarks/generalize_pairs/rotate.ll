define i32 @src(i32 %x) {
  %l = shl i32 %x, 5
  %h = lshr i32 %x, 27
  %r = or i32 %l, %h
  ret i32 %r
}

define i32 @tgt(i32 %x) {
  %r = call i32 @llvm.fshl.i32(i32 %x, i32 %x, i32 5)
  ret i32 %r
}
