define i1 @src(i8 %x) {
  %l = icmp sgt i8 %x, 47
  %h = icmp slt i8 %x, 58
  %r = and i1 %l, %h
  ret i1 %r
}

define i1 @tgt(i8 %x) {
  %o = add i8 %x, -48
  %r = icmp ult i8 %o, 10
  ret i1 %r
}
