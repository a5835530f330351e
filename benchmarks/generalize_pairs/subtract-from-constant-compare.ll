define i1 @src(i32 %x) {
  %s = sub i32 31, %x
  %r = icmp ult i32 %s, 8
  ret i1 %r
}

define i1 @tgt(i32 %x) {
  %o = or i32 %x, 7
  %r = icmp eq i32 %o, 31
  ret i1 %r
}
