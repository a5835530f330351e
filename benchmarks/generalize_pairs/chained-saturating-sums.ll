define i8 @src(i8 %x) {
  %a = call i8 @llvm.sadd.sat.i8(i8 %x, i8 10)
  %r = call i8 @llvm.sadd.sat.i8(i8 %a, i8 20)
  ret i8 %r
}

define i8 @tgt(i8 %x) {
  %r = call i8 @llvm.sadd.sat.i8(i8 %x, i8 30)
  ret i8 %r
}
