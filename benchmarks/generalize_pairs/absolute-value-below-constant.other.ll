define i1 @src(i16 %x) {
  %a = call i16 @llvm.abs.i16(i16 %x, i1 true)
  %r = icmp ult i16 %a, 100
  ret i1 %r
}

define i1 @tgt(i16 %x) {
  %a = add i16 %x, 99
  %r = icmp ult i16 %a, 199
  ret i1 %r
}
