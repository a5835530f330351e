%pair = type { i8, <{ i32, ptr }> }
%handle = type opaque

$group = comdat any

@table = private unnamed_addr constant [3 x i8] c"a\00\\", align 2
@counter = external thread_local(initialexec) addrspace(1) global %handle
@nested = global %pair { i8 1, <{ i32, ptr }> <{ i32 2, ptr getelementptr inbounds (i8, ptr @table, i64 1) }> }, section "data"
@other = alias i32 (ptr, ...), ptr @variadic

declare void @llvm.assume(i1)
declare noalias ptr @allocate(i64 noundef) nounwind allocsize(0)
declare i32 @personality(...)

define linkonce_odr hidden win64cc noundef range(i32 -1, 8) i32 @variadic(ptr byval(%pair) align 8 "noundef" %p, ...) unnamed_addr #0 section "text" comdat($group) align 16 prefix i8 7 !prof !2 {
  ret i32 0
}

define float @floats(float %x, <2 x half> %v, i32 %n) {
  %negated = fneg nnan float %x
  %sum = fadd fast float %negated, 0x7FF4000000000000
  %product = fmul nsz arcp <2 x half> %v, splat (half 0xH3C00)
  %is_less = fcmp ninf olt <2 x half> %product, zeroinitializer
  %converted = uitofp nneg i32 %n to float
  %wide = fpext contract float %converted to double
  %scaled = fdiv double %wide, -2.500000e+00
  %chosen = select reassoc i1 true, float %sum, float 1.000000e+00
  %root = tail call afn float @llvm.sqrt.f32(float %chosen)
  ret float %root
}

define void @memory(ptr %p, i64 %n, <2 x i64> %indices) {
  %slot = alloca %pair, align 8
  %buffer = alloca i8, i64 %n, align 1
  %member = getelementptr inbounds nuw %pair, ptr %slot, i64 0, i32 1, i32 1
  %lanes = getelementptr nusw i16, ptr %p, <2 x i64> %indices
  %pointer = load ptr, ptr %member, align 1, !nonnull !0, !align !3, !noundef !0
  %byte = load atomic volatile i8, ptr %pointer syncscope("agent") acquire, align 1, !range !1
  store atomic i8 %byte, ptr %buffer release, align 1
  %is_null = icmp eq ptr %pointer, null
  %address = ptrtoint ptr %p to i64
  %offset = add i64 %address, ptrtoint (ptr @table to i64)
  %old = atomicrmw add ptr %p, i64 %offset seq_cst, align 8
  %new = add i64 %old, 1
  fence seq_cst
  %exchanged = cmpxchg weak volatile ptr %p, i64 %offset, i64 0 syncscope("agent") acq_rel monotonic, align 8
  call void @llvm.assume(i1 true) [ "align"(ptr %p, i64 %new), "cold"() ]
  %count = call win64cc i32 (ptr, ...) @variadic(ptr byval(%pair) align 8 %slot, i8 signext %byte) #1
  call void %p(ptr blockaddress(@control, %second))
  call void asm sideeffect "nop ; %0", "r"(i32 %count)
  ret void
}

define <2 x i8> @vectors(<4 x i8> %v, <vscale x 2 x i8> %scalable, i1 %c, i5000 %wide) {
  %element = extractelement <4 x i8> %v, i32 1
  %inserted = insertelement <4 x i8> <i8 1, i8 poison, i8 undef, i8 4>, i8 %element, i64 0
  %shuffled = shufflevector <4 x i8> %inserted, <4 x i8> %v, <2 x i32> <i32 7, i32 poison>
  %whole = select i1 %c, <2 x i8> %shuffled, <2 x i8> splat (i8 -3)
  %doubled = shl nuw <vscale x 2 x i8> %scalable, splat (i8 1)
  %wider = add i5000 %wide, -5
  %narrow = trunc nsw i5000 %wider to i8
  %struct = insertvalue %pair poison, i32 1, 1, 0
  %field = extractvalue %pair %struct, 1, 1
  %frozen = freeze ptr %field
  %count = tail call range(i8 0, 9) <2 x i8> @llvm.ctlz.v2i8(<2 x i8> noundef %whole, i1 true)
  ret <2 x i8> %count
}

define i8 @control(i8 %x, i1 %c) personality ptr @personality {
entry:
  switch i8 %x, label %first [ i8 0, label %second  i8 -1, label %second ], !prof !4
first:
  %memory = invoke ptr @allocate(i64 1) to label %second unwind label %cleanup
second:
  %merged = phi i8 [ 1, %entry ], [ 1, %entry ], [ %x, %first ], [ %next, %second ]
  %next = add i8 %merged, 1
  br i1 %c, label %second, label %exit
cleanup:
  %exception = landingpad { ptr, i32 } cleanup
  resume { ptr, i32 } %exception
exit:
  ret i8 %next
dead:
  %self = add i8 %self, %next
  unreachable
}

attributes #0 = { nounwind memory(argmem: read) alignstack=8 "target-cpu"="generic" "flag" }
attributes #1 = { cold }

!0 = !{}
!1 = !{i8 0, i8 2, i8 16, i8 18}
!2 = !{!"function_entry_count", i64 3}
!3 = !{i64 16}
!4 = !{!"branch_weights", i32 1, i32 2, i32 3}
