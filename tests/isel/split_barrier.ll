; Only gfx12 can work between the halves of a barrier.
; RUN: llc -mcpu=gfx1200 -verify-machineinstrs < %s | FileCheck %s
; RUN: not llc -mcpu=gfx1100 < %s 2>&1 | FileCheck --check-prefix=GFX11 %s

; CHECK: s_barrier_signal -1
; CHECK: global_store_b32
; CHECK: s_barrier_wait -1

; GFX11: error: {{.*}}s.barrier.signal
define amdgpu_kernel void @halves(ptr addrspace(1) %out) {
  call void @llvm.amdgcn.s.barrier.signal(i32 -1)
  store i32 1, ptr addrspace(1) %out
  call void @llvm.amdgcn.s.barrier.wait(i16 -1)
  ret void
}
