define i1 @src(i64 %x) {
  %t = call i64 @llvm.cttz.i64(i64 %x, i1 false)
  %r = icmp ugt i64 %t, 9
  ret i1 %r
}

define i1 @tgt(i64 %x) {
  %m = and i64 %x, 1023
  %r = icmp eq i64 %m, 0
  ret i1 %r
}
