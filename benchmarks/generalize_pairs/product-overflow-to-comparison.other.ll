define i1 @src(i16 %x) {
  %p = call {i16, i1} @llvm.umul.with.overflow.i16(i16 %x, i16 7)
  %r = extractvalue {i16, i1} %p, 1
  ret i1 %r
}

define i1 @tgt(i16 %x) {
  %r = icmp ugt i16 %x, 9362
  ret i1 %r
}
