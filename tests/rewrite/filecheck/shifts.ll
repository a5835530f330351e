; RUN: verify combine %s | FileCheck %s

; Shift pairs and rotates.

define i32 @shl_lshr_to_mask(i32 %x) {
; CHECK-LABEL: @shl_lshr_to_mask(
; CHECK-NEXT:    [[R:%.*]] = and i32 %x, 16777215
; CHECK-NEXT:    ret i32 [[R]]
  %a = shl i32 %x, 8
  %r = lshr i32 %a, 8
  ret i32 %r
}

define i32 @shl_nsw_ashr(i32 %x) {
; CHECK-LABEL: @shl_nsw_ashr(
; CHECK-NEXT:    ret i32 %x
  %a = shl nsw i32 %x, 8
  %r = ashr i32 %a, 8
  ret i32 %r
}

define i32 @rotate(i32 %x) {
; CHECK-LABEL: @rotate(
; CHECK-NEXT:    [[R:%.*]] = call i32 @llvm.fshl.i32(i32 %x, i32 %x, i32 5)
; CHECK-NEXT:    ret i32 [[R]]
  %a = shl i32 %x, 5
  %b = lshr i32 %x, 27
  %r = or i32 %a, %b
  ret i32 %r
}

; Negative test: without nsw, the pair sign-extends the low 24 bits.
define i32 @shl_ashr(i32 %x) {
; CHECK-LABEL: @shl_ashr(
; CHECK-NEXT:    [[A:%.*]] = shl i32 %x, 8
; CHECK-NEXT:    [[R:%.*]] = ashr i32 [[A]], 8
; CHECK-NEXT:    ret i32 [[R]]
  %a = shl i32 %x, 8
  %r = ashr i32 %a, 8
  ret i32 %r
}

; Negative test: the shift amounts do not sum to the width.
define i32 @rotate_wrong_amount(i32 %x) {
; CHECK-LABEL: @rotate_wrong_amount(
; CHECK-NEXT:    [[A:%.*]] = shl i32 %x, 5
; CHECK-NEXT:    [[B:%.*]] = lshr i32 %x, 26
; CHECK-NEXT:    [[R:%.*]] = or i32 [[A]], [[B]]
; CHECK-NEXT:    ret i32 [[R]]
  %a = shl i32 %x, 5
  %b = lshr i32 %x, 26
  %r = or i32 %a, %b
  ret i32 %r
}
