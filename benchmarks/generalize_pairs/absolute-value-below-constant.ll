define i1 @src(i32 %x) {
  %a = call i32 @llvm.abs.i32(i32 %x, i1 true)
  %r = icmp ult i32 %a, 32
  ret i1 %r
}

define i1 @tgt(i32 %x) {
  %a = add i32 %x, 31
  %r = icmp ult i32 %a, 63
  ret i1 %r
}
