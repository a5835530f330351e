source_filename = "awkward"
target triple = "x86_64-unknown-linux-gnu"

%0 = type { i32, i8 }
%"a %b" = type { i64 }
%same = type { i16 }

@table = constant [1 x ptr] [ptr blockaddress(@jumps, %there)]
@text = constant [14 x i8] c"define %x {\0A}\00"

declare i32 @personality(...)
declare i32 @may_throw(i32)
declare { i32, i1 } @llvm.sadd.with.overflow.i32(i32, i32)
declare i32 @llvm.abs.i32(i32, i1 immarg)

define internal preserve_mostcc zeroext i16 @numbered(i32 %0, ptr noalias align 4 dereferenceable(8) %1, ...) #0 {
  %3 = add nuw nsw i32 %0, -1
  %4 = getelementptr inbounds %0, ptr %1, i32 %3, i32 1
  %same = trunc nuw i32 %3 to i16
  %5 = alloca %same, align 2
  %6 = alloca %"a %b", i16 %same, align 8
  store volatile i32 %3, ptr %4, align 4
  %7 = load atomic i32, ptr %1 syncscope("one %3") acquire, align 4
  call void asm sideeffect "mov %3, $0", "r"(i32 %7)
  %"odd, name" = tail call noundef range(i32 0, 9) i32 @llvm.abs.i32(i32 range(i32 -8, 9) %7, i1 true)
  %8 = icmp samesign ult i32 %"odd, name", ptrtoint (ptr @text to i32)
  %9 = select i1 %8, i32 %3, i32 undef, !unpredictable !0
  switch i32 %9, label %11 [
    i32 0, label %10
    i32 1, label %11
  ]

10:
  br label %11

11:
  %12 = phi i16 [ %same, %2 ], [ %same, %2 ], [ 0, %10 ]
  ret i16 %12

13:
  %14 = add i32 %14, 0
  br label %13
}

define i32 @jumps(ptr %to, i32 %x) personality ptr @personality {
entry:
  %y = invoke i32 @may_throw(i32 %x)
          to label %next unwind label %pad

next:
  %z = or disjoint i32 %y, 1
  indirectbr ptr %to, [label %there]

there:
  ret i32 %z

pad:
  %caught = landingpad { ptr, i32 }
          cleanup
  resume { ptr, i32 } %caught
}

define <2 x i8> @others(<2 x i8> %v, float %f, i5000 %huge, ptr %p) {
  %g = fadd fast float %f, 1.000000e+00
  %i = fptosi float %g to i8
  %j = lshr exact i8 %i, 1
  %h = add i5000 %huge, 1
  %t = trunc i5000 %h to i8
  store i5000 1, ptr %p, align 8
  %k = xor i8 %j, %t
  %w = insertelement <2 x i8> %v, i8 %k, i64 0
  %r = add <2 x i8> %w, splat (i8 1)
  ret <2 x i8> %r
}

attributes #0 = { nounwind "target-cpu"="x86-64" }

!0 = !{}
