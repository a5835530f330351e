define i1 @src(i16 %x) {
  %d = udiv i16 %x, 60
  %r = icmp eq i16 %d, 23
  ret i1 %r
}

define i1 @tgt(i16 %x) {
  %o = add i16 %x, -1380
  %r = icmp ult i16 %o, 60
  ret i1 %r
}
