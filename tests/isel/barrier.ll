; A barrier is one instruction on gfx11, and two on gfx12.
; RUN: llc -mcpu=gfx1100 -verify-machineinstrs < %s | FileCheck --check-prefix=GFX11 %s
; RUN: llc -mcpu=gfx1200 -verify-machineinstrs < %s | FileCheck --check-prefix=GFX12 %s

; GFX11: s_barrier{{$}}

; GFX12: s_barrier_signal -1
; GFX12: s_barrier_wait -1
define amdgpu_kernel void @whole() {
  call void @llvm.amdgcn.s.barrier()
  ret void
}
