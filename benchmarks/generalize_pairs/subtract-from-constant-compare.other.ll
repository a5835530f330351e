define i1 @src(i8 %x) {
  %s = sub i8 83, %x
  %r = icmp ult i8 %s, 4
  ret i1 %r
}

define i1 @tgt(i8 %x) {
  %o = or i8 %x, 3
  %r = icmp eq i8 %o, 83
  ret i1 %r
}
