; RUN: llc -mcpu=gfx1100 -verify-machineinstrs < %s | FileCheck %s
; RUN: llc -mcpu=gfx1200 -verify-machineinstrs < %s | FileCheck %s
; Only the low half of the sum is stored, so the uniform product under it needs no high half either.
; CHECK-NOT: {{s_mul_hi|s_mul_u64|s_addc|s_add_nc_u64}}
; CHECK: s_endpgm
define amdgpu_kernel void @k(ptr addrspace(1) %out, i64 %a, i64 %b, i64 %c, i64 %stride) {
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %wide = zext i32 %lane to i64
  %product = mul i64 %a, %b
  %row = add i64 %product, %c
  %column = mul i64 %wide, %stride
  %index = add i64 %row, %column
  %low = trunc i64 %index to i32
  store i32 %low, ptr addrspace(1) %out
  ret void
}
