define i32 @src(i32 %x) {
  %c = icmp ugt i32 %x, -1001
  %a = add i32 %x, 1000
  %r = select i1 %c, i32 -1, i32 %a
  ret i32 %r
}

define i32 @tgt(i32 %x) {
  %r = call i32 @llvm.uadd.sat.i32(i32 %x, i32 1000)
  ret i32 %r
}
