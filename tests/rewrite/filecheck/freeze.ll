; RUN: verify combine %s | FileCheck %s

; Removal of redundant freezes, and insertion of those that a rule needs.

define i32 @freeze_of_noundef(i32 noundef %x) {
; CHECK-LABEL: @freeze_of_noundef(
; CHECK-NEXT:    ret i32 %x
  %r = freeze i32 %x
  ret i32 %r
}

define i32 @freeze_of_freeze(i32 %x) {
; CHECK-LABEL: @freeze_of_freeze(
; CHECK-NEXT:    [[A:%.*]] = freeze i32 %x
; CHECK-NEXT:    ret i32 [[A]]
  %a = freeze i32 %x
  %r = freeze i32 %a
  ret i32 %r
}

; The select and the subtraction must see the same value of %x.
define i64 @freeze_is_inserted(i64 %x, i64 noundef %y) {
; CHECK-LABEL: @freeze_is_inserted(
; CHECK-NEXT:    [[V0:%.*]] = freeze i64 %x
; CHECK-NEXT:    [[V1:%.*]] = call { i64, i1 } @llvm.usub.with.overflow.i64(i64 [[V0]], i64 %y)
; CHECK-NEXT:    [[S:%.*]] = extractvalue { i64, i1 } [[V1]], 0
; CHECK-NEXT:    [[V2:%.*]] = extractvalue { i64, i1 } [[V1]], 1
; CHECK-NEXT:    [[R:%.*]] = select i1 [[V2]], i64 [[V0]], i64 [[S]]
; CHECK-NEXT:    ret i64 [[R]]
  %s = sub i64 %x, %y
  %r = call i64 @llvm.umin.i64(i64 %s, i64 %x)
  ret i64 %r
}

; Negative test: nsw can create poison.
define i32 @freeze_of_add_nsw(i32 noundef %x) {
; CHECK-LABEL: @freeze_of_add_nsw(
; CHECK-NEXT:    [[A:%.*]] = add nsw i32 %x, 1
; CHECK-NEXT:    [[R:%.*]] = freeze i32 [[A]]
; CHECK-NEXT:    ret i32 [[R]]
  %a = add nsw i32 %x, 1
  %r = freeze i32 %a
  ret i32 %r
}

; Negative test: if %a is poison, any bit of %f may be set.
define i32 @known_bits_through_freeze(i32 %x) {
; CHECK-LABEL: @known_bits_through_freeze(
; CHECK-NEXT:    [[A:%.*]] = shl i32 %x, 4
; CHECK-NEXT:    [[F:%.*]] = freeze i32 [[A]]
; CHECK-NEXT:    [[R:%.*]] = and i32 [[F]], 15
; CHECK-NEXT:    ret i32 [[R]]
  %a = shl i32 %x, 4
  %f = freeze i32 %a
  %r = and i32 %f, 15
  ret i32 %r
}
