; RUN: verify combine %s | FileCheck %s

; Formation and simplification of the llvm.*.with.overflow intrinsics.

define i1 @compare_to_carry(i32 noundef %x, i32 noundef %y, ptr %p) {
; CHECK-LABEL: @compare_to_carry(
; CHECK-NEXT:    [[V0:%.*]] = call { i32, i1 } @llvm.uadd.with.overflow.i32(i32 %x, i32 %y)
; CHECK-NEXT:    [[S:%.*]] = extractvalue { i32, i1 } [[V0]], 0
; CHECK-NEXT:    [[R:%.*]] = extractvalue { i32, i1 } [[V0]], 1
; CHECK-NEXT:    store i32 [[S]], ptr %p, align 4
; CHECK-NEXT:    ret i1 [[R]]
  %s = add i32 %x, %y
  store i32 %s, ptr %p
  %r = icmp ult i32 %s, %x
  ret i1 %r
}

define i32 @unused_overflow_bit(i32 %x, i32 %y) {
; CHECK-LABEL: @unused_overflow_bit(
; CHECK-NEXT:    [[R:%.*]] = mul i32 %x, %y
; CHECK-NEXT:    ret i32 [[R]]
  %o = call { i32, i1 } @llvm.smul.with.overflow.i32(i32 %x, i32 %y)
  %r = extractvalue { i32, i1 } %o, 0
  ret i32 %r
}

define i1 @cannot_overflow(i32 range(i32 0, 256) %x) {
; CHECK-LABEL: @cannot_overflow(
; CHECK-NEXT:    ret i1 false
  %o = call { i32, i1 } @llvm.uadd.with.overflow.i32(i32 %x, i32 7)
  %r = extractvalue { i32, i1 } %o, 1
  ret i1 %r
}

; Negative test: a signed comparison does not test the carry.
define i1 @signed_compare(i32 noundef %x, i32 noundef %y, ptr %p) {
; CHECK-LABEL: @signed_compare(
; CHECK-NEXT:    [[S:%.*]] = add i32 %x, %y
; CHECK-NEXT:    store i32 [[S]], ptr %p, align 4
; CHECK-NEXT:    [[R:%.*]] = icmp slt i32 [[S]], %x
; CHECK-NEXT:    ret i1 [[R]]
  %s = add i32 %x, %y
  store i32 %s, ptr %p
  %r = icmp slt i32 %s, %x
  ret i1 %r
}

; Negative test: the addition may overflow.
define i1 @may_overflow(i32 %x, i32 %y) {
; CHECK-LABEL: @may_overflow(
; CHECK-NEXT:    [[V0:%.*]] = call { i32, i1 } @llvm.sadd.with.overflow.i32(i32 %x, i32 %y)
; CHECK-NEXT:    [[R:%.*]] = extractvalue { i32, i1 } [[V0]], 1
; CHECK-NEXT:    ret i1 [[R]]
  %o = call { i32, i1 } @llvm.sadd.with.overflow.i32(i32 %x, i32 %y)
  %r = extractvalue { i32, i1 } %o, 1
  ret i1 %r
}
