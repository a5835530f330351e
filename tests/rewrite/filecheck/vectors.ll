; RUN: verify combine %s | FileCheck %s

; Rules apply lane by lane, and their constants match only splats.

define <2 x i8> @mul_by_splat(<2 x i8> %x) {
; CHECK-LABEL: @mul_by_splat(
; CHECK-NEXT:    [[R:%.*]] = shl <2 x i8> %x, splat (i8 2)
; CHECK-NEXT:    ret <2 x i8> [[R]]
  %r = mul <2 x i8> %x, splat (i8 4)
  ret <2 x i8> %r
}

define <4 x i16> @umin(<4 x i16> %x, <4 x i16> %y) {
; CHECK-LABEL: @umin(
; CHECK-NEXT:    [[R:%.*]] = call <4 x i16> @llvm.umin.v4i16(<4 x i16> %x, <4 x i16> %y)
; CHECK-NEXT:    ret <4 x i16> [[R]]
  %c = icmp ult <4 x i16> %x, %y
  %r = select <4 x i1> %c, <4 x i16> %x, <4 x i16> %y
  ret <4 x i16> %r
}

; Negative test: the lanes differ.
define <2 x i8> @mul_by_non_splat(<2 x i8> %x) {
; CHECK-LABEL: @mul_by_non_splat(
; CHECK-NEXT:    [[R:%.*]] = mul <2 x i8> %x, <i8 4, i8 3>
; CHECK-NEXT:    ret <2 x i8> [[R]]
  %r = mul <2 x i8> %x, <i8 4, i8 3>
  ret <2 x i8> %r
}

; Negative test: zext needs one condition for each lane.
define <2 x i8> @select_with_scalar_condition(i1 %c) {
; CHECK-LABEL: @select_with_scalar_condition(
; CHECK-NEXT:    [[R:%.*]] = select i1 %c, <2 x i8> splat (i8 1), <2 x i8> zeroinitializer
; CHECK-NEXT:    ret <2 x i8> [[R]]
  %r = select i1 %c, <2 x i8> splat (i8 1), <2 x i8> zeroinitializer
  ret <2 x i8> %r
}
