; RUN: llc -mcpu=gfx1100 -verify-machineinstrs < %s | FileCheck %s
; A uniform branch between two loads becomes a select, so that both are sent before either is waited for.
; CHECK: global_load_b32
; CHECK-NOT: {{vmcnt|s_cbranch}}
; CHECK: global_load_b32
define amdgpu_kernel void @k(ptr addrspace(1) %data, i32 %n, i1 %upper) {
entry:
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %own = getelementptr i32, ptr addrspace(1) %data, i32 %lane
  %first = load i32, ptr addrspace(1) %own
  %scaled = mul i32 %first, %n
  br i1 %upper, label %then, label %join
then:
  %a = add i32 %lane, 1
  %b = mul i32 %a, %lane
  %c = lshr i32 %b, 1
  %d = mul i32 %c, %n
  %e = xor i32 %d, %lane
  br label %join
join:
  %index = phi i32 [ %e, %then ], [ %n, %entry ]
  %other = getelementptr i32, ptr addrspace(1) %data, i32 %index
  %second = load i32, ptr addrspace(1) %other
  %sum = add i32 %scaled, %second
  store i32 %sum, ptr addrspace(1) %own
  ret void
}
