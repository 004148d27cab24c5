; RUN: llc -mcpu=gfx1100 -verify-machineinstrs < %s | FileCheck %s
; CHECK-COUNT-12: global_store_b32
; Two blocks index by x+1..x+6 with sums that may wrap; the second reuses a sext made in the first.
target triple = "amdgcn-amd-amdhsa"
define amdgpu_kernel void @k(ptr addrspace(1) %a, ptr addrspace(1) %b, i32 %n) {
entry:
  %t = call i32 @llvm.amdgcn.workitem.id.x()
  %x = add i32 %t, %n
  %i1 = add i32 %x, 1
  %e1 = sext i32 %i1 to i64
  %p1 = getelementptr i32, ptr addrspace(1) %a, i64 %e1
  store i32 1, ptr addrspace(1) %p1
  %i2 = add i32 %x, 2
  %e2 = sext i32 %i2 to i64
  %p2 = getelementptr i32, ptr addrspace(1) %a, i64 %e2
  store i32 2, ptr addrspace(1) %p2
  %i3 = add i32 %x, 3
  %e3 = sext i32 %i3 to i64
  %p3 = getelementptr i32, ptr addrspace(1) %a, i64 %e3
  store i32 3, ptr addrspace(1) %p3
  %i4 = add i32 %x, 4
  %e4 = sext i32 %i4 to i64
  %p4 = getelementptr i32, ptr addrspace(1) %a, i64 %e4
  store i32 4, ptr addrspace(1) %p4
  %i5 = add i32 %x, 5
  %e5 = sext i32 %i5 to i64
  %p5 = getelementptr i32, ptr addrspace(1) %a, i64 %e5
  store i32 5, ptr addrspace(1) %p5
  %i6 = add i32 %x, 6
  %e6 = sext i32 %i6 to i64
  %p6 = getelementptr i32, ptr addrspace(1) %a, i64 %e6
  store i32 6, ptr addrspace(1) %p6
  %c = icmp ult i32 %t, 5
  br i1 %c, label %more, label %done
more:
  %q2 = getelementptr i32, ptr addrspace(1) %b, i64 %e2
  store i32 2, ptr addrspace(1) %q2
  %q1 = getelementptr i32, ptr addrspace(1) %b, i64 %e1
  store i32 1, ptr addrspace(1) %q1
  %q3 = getelementptr i32, ptr addrspace(1) %b, i64 %e3
  store i32 3, ptr addrspace(1) %q3
  %q4 = getelementptr i32, ptr addrspace(1) %b, i64 %e4
  store i32 4, ptr addrspace(1) %q4
  %q5 = getelementptr i32, ptr addrspace(1) %b, i64 %e5
  store i32 5, ptr addrspace(1) %q5
  %q6 = getelementptr i32, ptr addrspace(1) %b, i64 %e6
  store i32 6, ptr addrspace(1) %q6
  br label %done
done:
  ret void
}
