; RUN: verify combine %s | FileCheck %s

; Comparisons and range checks.

define i1 @eq_of_add(i32 %x) {
; CHECK-LABEL: @eq_of_add(
; CHECK-NEXT:    [[R:%.*]] = icmp eq i32 %x, 2
; CHECK-NEXT:    ret i1 [[R]]
  %a = add i32 %x, 5
  %r = icmp eq i32 %a, 7
  ret i1 %r
}

define i1 @slt_of_add_nsw(i32 %x) {
; CHECK-LABEL: @slt_of_add_nsw(
; CHECK-NEXT:    [[R:%.*]] = icmp slt i32 %x, 2
; CHECK-NEXT:    ret i1 [[R]]
  %a = add nsw i32 %x, 5
  %r = icmp slt i32 %a, 7
  ret i1 %r
}

define i1 @eq_of_sub(i32 %x, i32 %y) {
; CHECK-LABEL: @eq_of_sub(
; CHECK-NEXT:    [[R:%.*]] = icmp eq i32 %x, %y
; CHECK-NEXT:    ret i1 [[R]]
  %a = sub i32 %x, %y
  %r = icmp eq i32 %a, 0
  ret i1 %r
}

define i1 @range_check(i32 %x) {
; CHECK-LABEL: @range_check(
; CHECK-NEXT:    [[V0:%.*]] = add i32 %x, -48
; CHECK-NEXT:    [[R:%.*]] = icmp ult i32 [[V0]], 10
; CHECK-NEXT:    ret i1 [[R]]
  %a = icmp sge i32 %x, 48
  %b = icmp sle i32 %x, 57
  %r = and i1 %a, %b
  ret i1 %r
}

; Negative test: the addition may wrap.
define i1 @slt_of_add(i32 %x) {
; CHECK-LABEL: @slt_of_add(
; CHECK-NEXT:    [[A:%.*]] = add i32 %x, 5
; CHECK-NEXT:    [[R:%.*]] = icmp slt i32 [[A]], 7
; CHECK-NEXT:    ret i1 [[R]]
  %a = add i32 %x, 5
  %r = icmp slt i32 %a, 7
  ret i1 %r
}
