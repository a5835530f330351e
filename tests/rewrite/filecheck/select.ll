; RUN: verify combine %s | FileCheck %s

; Selects, minimum and maximum, and saturation.

define i32 @smin(i32 %x, i32 %y) {
; CHECK-LABEL: @smin(
; CHECK-NEXT:    [[R:%.*]] = call i32 @llvm.smin.i32(i32 %x, i32 %y)
; CHECK-NEXT:    ret i32 [[R]]
  %c = icmp sgt i32 %y, %x
  %r = select i1 %c, i32 %x, i32 %y
  ret i32 %r
}

define i32 @select_to_zext(i1 %c) {
; CHECK-LABEL: @select_to_zext(
; CHECK-NEXT:    [[R:%.*]] = zext i1 %c to i32
; CHECK-NEXT:    ret i32 [[R]]
  %r = select i1 %c, i32 1, i32 0
  ret i32 %r
}

define i8 @uadd_sat(i8 %x, i8 %y) {
; CHECK-LABEL: @uadd_sat(
; CHECK-NEXT:    [[R:%.*]] = call i8 @llvm.uadd.sat.i8(i8 %x, i8 %y)
; CHECK-NEXT:    ret i8 [[R]]
  %a = zext i8 %x to i32
  %b = zext i8 %y to i32
  %s = add i32 %a, %b
  %m = call i32 @llvm.umin.i32(i32 %s, i32 255)
  %r = trunc i32 %m to i8
  ret i8 %r
}

; Negative test: `and` would propagate poison from %y when %c is false.
define i1 @logical_and(i1 %c, i1 %y) {
; CHECK-LABEL: @logical_and(
; CHECK-NEXT:    [[R:%.*]] = select i1 %c, i1 %y, i1 false
; CHECK-NEXT:    ret i1 [[R]]
  %r = select i1 %c, i1 %y, i1 false
  ret i1 %r
}

; Negative test: the false arm is not an operand of the comparison.
define i32 @smin_mismatch(i32 %x, i32 %y, i32 %z) {
; CHECK-LABEL: @smin_mismatch(
; CHECK-NEXT:    [[C:%.*]] = icmp slt i32 %x, %y
; CHECK-NEXT:    [[R:%.*]] = select i1 [[C]], i32 %x, i32 %z
; CHECK-NEXT:    ret i32 [[R]]
  %c = icmp slt i32 %x, %y
  %r = select i1 %c, i32 %x, i32 %z
  ret i32 %r
}
