; RUN: verify combine %s | FileCheck %s

; Instructions that no rule models are kept, and their operands are updated.

define i32 @memory(ptr %p, i64 %i) {
; CHECK-LABEL: @memory(
; CHECK-NEXT:    [[Q:%.*]] = getelementptr inbounds i32, ptr %p, i64 %i
; CHECK-NEXT:    [[R:%.*]] = load atomic i32, ptr [[Q]] acquire, align 4
; CHECK-NEXT:    ret i32 [[R]]
  %j = add i64 %i, 0
  %q = getelementptr inbounds i32, ptr %p, i64 %j
  %r = load atomic i32, ptr %q acquire, align 4
  ret i32 %r
}

define float @floating_point(i32 %x, float %y) {
; CHECK-LABEL: @floating_point(
; CHECK-NEXT:    [[F:%.*]] = sitofp i32 %x to float
; CHECK-NEXT:    [[R:%.*]] = fadd nnan float [[F]], %y
; CHECK-NEXT:    ret float [[R]]
  %a = or i32 %x, 0
  %f = sitofp i32 %a to float
  %r = fadd nnan float %f, %y
  ret float %r
}

; Negative test: volatile loads are not merged.
define i32 @volatile_loads(ptr %p) {
; CHECK-LABEL: @volatile_loads(
; CHECK-NEXT:    [[A:%.*]] = load volatile i32, ptr %p, align 4
; CHECK-NEXT:    [[B:%.*]] = load volatile i32, ptr %p, align 4
; CHECK-NEXT:    [[R:%.*]] = sub i32 [[A]], [[B]]
; CHECK-NEXT:    ret i32 [[R]]
  %a = load volatile i32, ptr %p
  %b = load volatile i32, ptr %p
  %r = sub i32 %a, %b
  ret i32 %r
}

; Negative test: inline assembly with side effects is not dead.
define i32 @inline_assembly(i32 %r) {
; CHECK-LABEL: @inline_assembly(
; CHECK-NEXT:    [[A:%.*]] = call i32 asm sideeffect "", "=r,r"(i32 %r)
; CHECK-NEXT:    ret i32 %r
  %a = call i32 asm sideeffect "", "=r,r"(i32 %r)
  ret i32 %r
}
