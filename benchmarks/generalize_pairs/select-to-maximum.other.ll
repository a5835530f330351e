define i8 @src(i8 %x) {
  %c = icmp sgt i8 %x, -6
  %r = select i1 %c, i8 %x, i8 -5
  ret i8 %r
}

define i8 @tgt(i8 %x) {
  %r = call i8 @llvm.smax.i8(i8 %x, i8 -5)
  ret i8 %r
}
