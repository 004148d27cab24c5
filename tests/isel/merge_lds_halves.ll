; RUN: llc -mcpu=gfx1100 -verify-machineinstrs < %s | FileCheck %s
; RUN: llc -mcpu=gfx1200 -verify-machineinstrs < %s | FileCheck %s
; The array is declared with an alignment of 2, but its address is known.
; CHECK: ds_load_b128
; CHECK-NOT: ds_load
; CHECK-NOT: v_and_b32
; CHECK: s_endpgm
@tile = internal addrspace(3) global [64 x half] poison, align 2
define amdgpu_kernel void @k(ptr addrspace(1) %p) {
  %t = call i32 @llvm.amdgcn.workitem.id.x()
  %g = getelementptr half, ptr addrspace(1) %p, i32 %t
  %s0 = load half, ptr addrspace(1) %g
  %w = getelementptr half, ptr addrspace(3) @tile, i32 %t
  store half %s0, ptr addrspace(3) %w
  fence syncscope("workgroup") acq_rel
  %v0 = load half, ptr addrspace(3) getelementptr (half, ptr addrspace(3) @tile, i32 0), align 2
  %s1 = fadd half %s0, %v0
  %v1 = load half, ptr addrspace(3) getelementptr (half, ptr addrspace(3) @tile, i32 1), align 2
  %s2 = fadd half %s1, %v1
  %v2 = load half, ptr addrspace(3) getelementptr (half, ptr addrspace(3) @tile, i32 2), align 2
  %s3 = fadd half %s2, %v2
  %v3 = load half, ptr addrspace(3) getelementptr (half, ptr addrspace(3) @tile, i32 3), align 2
  %s4 = fadd half %s3, %v3
  %v4 = load half, ptr addrspace(3) getelementptr (half, ptr addrspace(3) @tile, i32 4), align 2
  %s5 = fadd half %s4, %v4
  %v5 = load half, ptr addrspace(3) getelementptr (half, ptr addrspace(3) @tile, i32 5), align 2
  %s6 = fadd half %s5, %v5
  %v6 = load half, ptr addrspace(3) getelementptr (half, ptr addrspace(3) @tile, i32 6), align 2
  %s7 = fadd half %s6, %v6
  %v7 = load half, ptr addrspace(3) getelementptr (half, ptr addrspace(3) @tile, i32 7), align 2
  %s8 = fadd half %s7, %v7
  store half %s8, ptr addrspace(1) %g
  ret void
}
