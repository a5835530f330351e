define i64 @src(i64 %x) {
  %l = shl i64 %x, 13
  %h = lshr i64 %x, 51
  %r = or i64 %l, %h
  ret i64 %r
}

define i64 @tgt(i64 %x) {
  %r = call i64 @llvm.fshl.i64(i64 %x, i64 %x, i64 13)
  ret i64 %r
}
