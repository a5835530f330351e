define i32 @umin_i32(i32 %a, i32 %b) {
  %s = sub i32 %a, %b
  %r = call i32 @llvm.umin.i32(i32 %s, i32 %a)
  ret i32 %r
}

define i64 @umin_i64(i64 %a, i64 %b) {
  %s = sub i64 %a, %b
  %r = call i64 @llvm.umin.i64(i64 %s, i64 %a)
  ret i64 %r
}
