define i16 @src(i16 %x) {
  %a = call i16 @llvm.sadd.sat.i16(i16 %x, i16 -300)
  %r = call i16 @llvm.sadd.sat.i16(i16 %a, i16 -7)
  ret i16 %r
}

define i16 @tgt(i16 %x) {
  %r = call i16 @llvm.sadd.sat.i16(i16 %x, i16 -307)
  ret i16 %r
}
