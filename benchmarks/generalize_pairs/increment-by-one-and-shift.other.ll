define i8 @src(i8 %x) {
  %a = add nuw i8 %x, 1
  %s = shl nuw i8 %a, 1
  %r = or i8 %s, 1
  ret i8 %r
}

define i8 @tgt(i8 %x) {
  %s = shl nuw i8 %x, 1
  %r = add nuw i8 %s, 3
  ret i8 %r
}
