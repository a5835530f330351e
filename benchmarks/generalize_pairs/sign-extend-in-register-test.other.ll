define i1 @src(i16 %x) {
  %l = shl i16 %x, 11
  %h = ashr i16 %l, 11
  %r = icmp eq i16 %h, %x
  ret i1 %r
}

define i1 @tgt(i16 %x) {
  %a = add i16 %x, 16
  %r = icmp ult i16 %a, 32
  ret i1 %r
}
