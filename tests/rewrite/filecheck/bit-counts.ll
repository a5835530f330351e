; RUN: verify combine %s | FileCheck %s

; ctpop, ctlz and cttz.

define i32 @ctpop_of_bswap(i32 %x) {
; CHECK-LABEL: @ctpop_of_bswap(
; CHECK-NEXT:    [[R:%.*]] = call i32 @llvm.ctpop.i32(i32 %x)
; CHECK-NEXT:    ret i32 [[R]]
  %a = call i32 @llvm.bswap.i32(i32 %x)
  %r = call i32 @llvm.ctpop.i32(i32 %a)
  ret i32 %r
}

define i32 @cttz_of_negation(i32 %x) {
; CHECK-LABEL: @cttz_of_negation(
; CHECK-NEXT:    [[R:%.*]] = call i32 @llvm.cttz.i32(i32 %x, i1 false)
; CHECK-NEXT:    ret i32 [[R]]
  %a = sub i32 0, %x
  %r = call i32 @llvm.cttz.i32(i32 %a, i1 false)
  ret i32 %r
}

; Negative test: negation changes the leading zeros.
define i32 @ctlz_of_negation(i32 %x) {
; CHECK-LABEL: @ctlz_of_negation(
; CHECK-NEXT:    [[A:%.*]] = sub i32 0, %x
; CHECK-NEXT:    [[R:%.*]] = call i32 @llvm.ctlz.i32(i32 [[A]], i1 false)
; CHECK-NEXT:    ret i32 [[R]]
  %a = sub i32 0, %x
  %r = call i32 @llvm.ctlz.i32(i32 %a, i1 false)
  ret i32 %r
}
