; RUN: verify combine %s | FileCheck %s

; Bitwise identities.

define i32 @absorb_or(i32 %x, i32 %y) {
; CHECK-LABEL: @absorb_or(
; CHECK-NEXT:    ret i32 %x
  %a = or i32 %y, %x
  %r = and i32 %x, %a
  ret i32 %r
}

define i32 @de_morgan(i32 %x, i32 %y) {
; CHECK-LABEL: @de_morgan(
; CHECK-NEXT:    [[V0:%.*]] = or i32 %x, %y
; CHECK-NEXT:    [[R:%.*]] = xor i32 [[V0]], -1
; CHECK-NEXT:    ret i32 [[R]]
  %a = xor i32 %x, -1
  %b = xor i32 %y, -1
  %r = and i32 %a, %b
  ret i32 %r
}

define i32 @xor_of_and_or(i32 %x, i32 %y) {
; CHECK-LABEL: @xor_of_and_or(
; CHECK-NEXT:    [[R:%.*]] = xor i32 %x, %y
; CHECK-NEXT:    ret i32 [[R]]
  %a = and i32 %x, %y
  %b = or i32 %x, %y
  %r = xor i32 %a, %b
  ret i32 %r
}

; Negative test: the operands differ.
define i32 @xor_of_and_or_mismatch(i32 %x, i32 %y, i32 %z) {
; CHECK-LABEL: @xor_of_and_or_mismatch(
; CHECK-NEXT:    [[A:%.*]] = and i32 %x, %y
; CHECK-NEXT:    [[B:%.*]] = or i32 %x, %z
; CHECK-NEXT:    [[R:%.*]] = xor i32 [[A]], [[B]]
; CHECK-NEXT:    ret i32 [[R]]
  %a = and i32 %x, %y
  %b = or i32 %x, %z
  %r = xor i32 %a, %b
  ret i32 %r
}
