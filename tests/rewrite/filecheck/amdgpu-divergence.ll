; RUN: verify combine %s --mcpu gfx900 | FileCheck %s --check-prefixes=CHECK,AMDGPU
; RUN: verify combine %s | FileCheck %s --check-prefixes=CHECK,GENERIC

; On AMDGPU, uniform (inreg) operands are combined first, so that only one operation is divergent.

define amdgpu_ps i32 @two_uniform_operands(i32 inreg %s0, i32 inreg %s1, i32 %v) {
; CHECK-LABEL: @two_uniform_operands(
; AMDGPU-NEXT:   [[UNIFORM:%.*]] = add i32 %s1, %s0
; AMDGPU-NEXT:   [[R:%.*]] = sub i32 %v, [[UNIFORM]]
; GENERIC-NEXT:  [[T:%.*]] = sub i32 %v, %s1
; GENERIC-NEXT:  [[R:%.*]] = sub i32 [[T]], %s0
; CHECK-NEXT:    ret i32 [[R]]
  %t = sub i32 %v, %s1
  %r = sub i32 %t, %s0
  ret i32 %r
}

; Negative test: only one operand is uniform.
define amdgpu_ps i32 @one_uniform_operand(i32 inreg %s, i32 %v0, i32 %v1) {
; CHECK-LABEL: @one_uniform_operand(
; CHECK-NEXT:    [[T:%.*]] = sub i32 %v0, %s
; CHECK-NEXT:    [[R:%.*]] = sub i32 [[T]], %v1
; CHECK-NEXT:    ret i32 [[R]]
  %t = sub i32 %v0, %s
  %r = sub i32 %t, %v1
  ret i32 %r
}

; Negative test: %t has another use, so reassociation would add an instruction.
define amdgpu_ps i32 @multiple_uses(i32 inreg %s0, i32 inreg %s1, i32 %v, ptr addrspace(1) %p) {
; CHECK-LABEL: @multiple_uses(
; CHECK-NEXT:    [[T:%.*]] = sub i32 %v, %s1
; CHECK-NEXT:    store i32 [[T]], ptr addrspace(1) %p
; CHECK-NEXT:    [[R:%.*]] = sub i32 [[T]], %s0
; CHECK-NEXT:    ret i32 [[R]]
  %t = sub i32 %v, %s1
  store i32 %t, ptr addrspace(1) %p
  %r = sub i32 %t, %s0
  ret i32 %r
}
