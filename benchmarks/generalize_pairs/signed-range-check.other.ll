define i1 @src(i32 %x) {
  %l = icmp sgt i32 %x, -20
  %h = icmp slt i32 %x, 1000
  %r = and i1 %l, %h
  ret i1 %r
}

define i1 @tgt(i32 %x) {
  %o = add i32 %x, 19
  %r = icmp ult i32 %o, 1019
  ret i1 %r
}
