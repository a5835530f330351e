define i1 @src(i32 %x) {
  %l = shl i32 %x, 24
  %h = ashr i32 %l, 24
  %r = icmp eq i32 %h, %x
  ret i1 %r
}

define i1 @tgt(i32 %x) {
  %a = add i32 %x, 128
  %r = icmp ult i32 %a, 256
  ret i1 %r
}
