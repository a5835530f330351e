define i8 @src(i8 %x) {
  %c = icmp ugt i8 %x, -43
  %a = add i8 %x, 42
  %r = select i1 %c, i8 -1, i8 %a
  ret i8 %r
}

define i8 @tgt(i8 %x) {
  %r = call i8 @llvm.uadd.sat.i8(i8 %x, i8 42)
  ret i8 %r
}
