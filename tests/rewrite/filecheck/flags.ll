; RUN: verify combine %s | FileCheck %s

; An instruction that gains users keeps only the flags that hold for all of them.

define i32 @cse_intersects_flags(i32 %x, i32 %y, ptr %p) {
; CHECK-LABEL: @cse_intersects_flags(
; CHECK-NEXT:    [[A:%.*]] = add nuw i32 %x, %y
; CHECK-NEXT:    store i32 [[A]], ptr %p, align 4
; CHECK-NEXT:    ret i32 [[A]]
  %a = add nuw nsw i32 %x, %y
  store i32 %a, ptr %p
  %r = add nuw i32 %y, %x
  ret i32 %r
}

; The new `shl` is merged with %a, which must lose nuw.
define i32 @rule_result_reuses_instruction(i32 %x, ptr %p) {
; CHECK-LABEL: @rule_result_reuses_instruction(
; CHECK-NEXT:    [[A:%.*]] = shl i32 %x, 3
; CHECK-NEXT:    store i32 [[A]], ptr %p, align 4
; CHECK-NEXT:    ret i32 [[A]]
  %a = shl nuw i32 %x, 3
  store i32 %a, ptr %p
  %r = mul i32 %x, 8
  ret i32 %r
}

; 100 + 100 overflows i8, so the sum cannot keep nsw.
define i8 @reassociation_drops_nsw(i8 %x) {
; CHECK-LABEL: @reassociation_drops_nsw(
; CHECK-NEXT:    [[R:%.*]] = add i8 %x, -56
; CHECK-NEXT:    ret i8 [[R]]
  %a = add nsw i8 %x, 100
  %r = add nsw i8 %a, 100
  ret i8 %r
}

; Negative test: an instruction that is not rewritten keeps its flags.
define i32 @unrelated_flags(i32 %x, i32 %y) {
; CHECK-LABEL: @unrelated_flags(
; CHECK-NEXT:    [[A:%.*]] = add nuw nsw i32 %x, %y
; CHECK-NEXT:    [[R:%.*]] = udiv exact i32 [[A]], %y
; CHECK-NEXT:    ret i32 [[R]]
  %a = add nuw nsw i32 %x, %y
  %r = udiv exact i32 %a, %y
  ret i32 %r
}
