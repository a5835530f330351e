; RUN: verify combine %s | FileCheck %s

; Reassociation and cancellation of add, sub, mul and division.

define i32 @cancel_add(i32 %x, i32 %y) {
; CHECK-LABEL: @cancel_add(
; CHECK-NEXT:    ret i32 %x
  %a = add i32 %x, %y
  %r = sub i32 %a, %y
  ret i32 %r
}

define i32 @reassociate_constants(i32 %x) {
; CHECK-LABEL: @reassociate_constants(
; CHECK-NEXT:    [[R:%.*]] = add i32 %x, 7
; CHECK-NEXT:    ret i32 [[R]]
  %a = add i32 %x, 3
  %r = add i32 %a, 4
  ret i32 %r
}

define i32 @mul_by_power_of_two(i32 %x) {
; CHECK-LABEL: @mul_by_power_of_two(
; CHECK-NEXT:    [[R:%.*]] = shl i32 %x, 3
; CHECK-NEXT:    ret i32 [[R]]
  %r = mul i32 %x, 8
  ret i32 %r
}

define i32 @urem_by_power_of_two(i32 %x) {
; CHECK-LABEL: @urem_by_power_of_two(
; CHECK-NEXT:    [[R:%.*]] = and i32 %x, 15
; CHECK-NEXT:    ret i32 [[R]]
  %r = urem i32 %x, 16
  ret i32 %r
}

define i32 @sdiv_exact_by_power_of_two(i32 %x) {
; CHECK-LABEL: @sdiv_exact_by_power_of_two(
; CHECK-NEXT:    [[R:%.*]] = ashr i32 %x, 2
; CHECK-NEXT:    ret i32 [[R]]
  %r = sdiv exact i32 %x, 4
  ret i32 %r
}

; Negative test: sdiv rounds towards zero, and ashr towards negative infinity.
define i32 @sdiv_by_power_of_two(i32 %x) {
; CHECK-LABEL: @sdiv_by_power_of_two(
; CHECK-NEXT:    [[R:%.*]] = sdiv i32 %x, 4
; CHECK-NEXT:    ret i32 [[R]]
  %r = sdiv i32 %x, 4
  ret i32 %r
}

; Negative test: the multiplication may wrap.
define i32 @udiv_of_wrapping_mul(i32 %x) {
; CHECK-LABEL: @udiv_of_wrapping_mul(
; CHECK-NEXT:    [[A:%.*]] = mul i32 %x, 3
; CHECK-NEXT:    [[R:%.*]] = udiv i32 [[A]], 3
; CHECK-NEXT:    ret i32 [[R]]
  %a = mul i32 %x, 3
  %r = udiv i32 %a, 3
  ret i32 %r
}
