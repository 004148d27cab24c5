; RUN: llc -mcpu=gfx1100 -verify-machineinstrs < %s | FileCheck %s
; RUN: llc -mcpu=gfx1200 -verify-machineinstrs < %s | FileCheck %s
; Both factors are sign extensions, so their high halves take no multiplication.
; CHECK-NOT: {{v_mul_lo_u32|v_mad_(co_)?u64_u32}}
; CHECK: s_endpgm
define amdgpu_kernel void @k(ptr addrspace(1) %data) {
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %own = getelementptr i64, ptr addrspace(1) %data, i32 %lane
  %word = load i32, ptr addrspace(1) %own
  %narrow = trunc i32 %word to i25
  %factor = sext i25 %narrow to i64
  %product = mul i64 %factor, %factor
  store i64 %product, ptr addrspace(1) %own
  ret void
}
