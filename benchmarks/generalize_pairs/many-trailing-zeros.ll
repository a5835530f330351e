define i1 @src(i32 %x) {
  %t = call i32 @llvm.cttz.i32(i32 %x, i1 false)
  %r = icmp ugt i32 %t, 3
  ret i1 %r
}

define i1 @tgt(i32 %x) {
  %m = and i32 %x, 15
  %r = icmp eq i32 %m, 0
  ret i1 %r
}
