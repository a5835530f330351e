define i32 @src(i32 %x) {
  %c = icmp sgt i32 %x, 99
  %r = select i1 %c, i32 %x, i32 100
  ret i32 %r
}

define i32 @tgt(i32 %x) {
  %r = call i32 @llvm.smax.i32(i32 %x, i32 100)
  ret i32 %r
}
