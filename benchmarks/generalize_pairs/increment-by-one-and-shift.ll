define i32 @src(i32 %x) {
  %a = add nuw i32 %x, 1
  %s = shl nuw i32 %a, 1
  %r = or i32 %s, 1
  ret i32 %r
}

define i32 @tgt(i32 %x) {
  %s = shl nuw i32 %x, 1
  %r = add nuw i32 %s, 3
  ret i32 %r
}
