; RUN: verify combine %s | FileCheck %s

; Folds that depend on known bits and demanded bits.

define i32 @mask_of_known_zeros(i32 %x) {
; CHECK-LABEL: @mask_of_known_zeros(
; CHECK-NEXT:    ret i32 0
  %a = shl i32 %x, 4
  %r = and i32 %a, 15
  ret i32 %r
}

define i32 @range_attribute(i32 range(i32 0, 16) %x) {
; CHECK-LABEL: @range_attribute(
; CHECK-NEXT:    ret i32 %x
  %r = and i32 %x, 15
  ret i32 %r
}

define i32 @undemanded_or(i32 %x) {
; CHECK-LABEL: @undemanded_or(
; CHECK-NEXT:    [[R:%.*]] = lshr i32 %x, 2
; CHECK-NEXT:    ret i32 [[R]]
  %a = or i32 %x, 3
  %r = lshr i32 %a, 2
  ret i32 %r
}

; Negative test: bit 4 may be set.
define i32 @range_attribute_too_wide(i32 range(i32 0, 17) %x) {
; CHECK-LABEL: @range_attribute_too_wide(
; CHECK-NEXT:    [[R:%.*]] = and i32 %x, 15
; CHECK-NEXT:    ret i32 [[R]]
  %r = and i32 %x, 15
  ret i32 %r
}

; Negative test: bit 2 is demanded.
define i32 @demanded_or(i32 %x) {
; CHECK-LABEL: @demanded_or(
; CHECK-NEXT:    [[A:%.*]] = or i32 %x, 4
; CHECK-NEXT:    [[R:%.*]] = lshr i32 [[A]], 2
; CHECK-NEXT:    ret i32 [[R]]
  %a = or i32 %x, 4
  %r = lshr i32 %a, 2
  ret i32 %r
}
