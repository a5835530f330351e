; RUN: verify combine %s | FileCheck %s

; Pairs of casts.

define i8 @trunc_of_sext(i8 %x) {
; CHECK-LABEL: @trunc_of_sext(
; CHECK-NEXT:    ret i8 %x
  %a = sext i8 %x to i32
  %r = trunc i32 %a to i8
  ret i8 %r
}

define i32 @zext_of_trunc(i32 %x) {
; CHECK-LABEL: @zext_of_trunc(
; CHECK-NEXT:    [[R:%.*]] = and i32 %x, 255
; CHECK-NEXT:    ret i32 [[R]]
  %a = trunc i32 %x to i8
  %r = zext i8 %a to i32
  ret i32 %r
}

define i32 @sext_of_zext(i8 %x) {
; CHECK-LABEL: @sext_of_zext(
; CHECK-NEXT:    [[R:%.*]] = zext i8 %x to i32
; CHECK-NEXT:    ret i32 [[R]]
  %a = zext i8 %x to i16
  %r = sext i16 %a to i32
  ret i32 %r
}

; Negative test: no single cast is equivalent.
define i32 @zext_of_sext(i8 %x) {
; CHECK-LABEL: @zext_of_sext(
; CHECK-NEXT:    [[A:%.*]] = sext i8 %x to i16
; CHECK-NEXT:    [[R:%.*]] = zext i16 [[A]] to i32
; CHECK-NEXT:    ret i32 [[R]]
  %a = sext i8 %x to i16
  %r = zext i16 %a to i32
  ret i32 %r
}
