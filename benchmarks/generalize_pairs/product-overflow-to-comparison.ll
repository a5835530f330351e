define i1 @src(i8 %x) {
  %p = call {i8, i1} @llvm.umul.with.overflow.i8(i8 %x, i8 10)
  %r = extractvalue {i8, i1} %p, 1
  ret i1 %r
}

define i1 @tgt(i8 %x) {
  %r = icmp ugt i8 %x, 25
  ret i1 %r
}
