; RUN: llc -mcpu=gfx1100 -verify-machineinstrs < %s | FileCheck %s
; The callee's address may miss the cache, so its load is not among those that the vector load waits for.
; CHECK: s_load_b64
; CHECK-NOT: s_load
; CHECK: global_load_b32
; CHECK: s_load_b64
; CHECK: s_swappc_b64
declare void @far(i32)

define amdgpu_kernel void @k(ptr addrspace(1) %data) {
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %own = getelementptr i32, ptr addrspace(1) %data, i32 %lane
  %x = load i32, ptr addrspace(1) %own
  call void @far(i32 %x)
  ret void
}
