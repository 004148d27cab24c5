; RUN: llc -mcpu=gfx1100 -verify-machineinstrs < %s | FileCheck %s
; RUN: llc -mcpu=gfx1200 -verify-machineinstrs < %s | FileCheck %s
; The first argument is unused, yet the pointers land in even registers and need no copies.
; CHECK: s_load_b256 {{.*}}, 0x0
; CHECK-NOT: s_mov_b32
; CHECK: s_endpgm
define amdgpu_kernel void @k(i32 %unused, i32 %n, ptr addrspace(1) %in, ptr addrspace(1) %out, i32 %m) {
  %i0 = call i32 @llvm.amdgcn.workitem.id.x()
  %s0 = bitcast i32 %m to float
  %i1 = add i32 %i0, %n
  %p0 = getelementptr float, ptr addrspace(1) %in, i32 %i1
  %v0 = load float, ptr addrspace(1) %p0
  %s1 = fadd float %s0, %v0
  %i2 = add i32 %i1, %n
  %p1 = getelementptr float, ptr addrspace(1) %in, i32 %i2
  %v1 = load float, ptr addrspace(1) %p1
  %s2 = fadd float %s1, %v1
  %i3 = add i32 %i2, %n
  %p2 = getelementptr float, ptr addrspace(1) %in, i32 %i3
  %v2 = load float, ptr addrspace(1) %p2
  %s3 = fadd float %s2, %v2
  %i4 = add i32 %i3, %n
  %p3 = getelementptr float, ptr addrspace(1) %in, i32 %i4
  %v3 = load float, ptr addrspace(1) %p3
  %s4 = fadd float %s3, %v3
  %i5 = add i32 %i4, %n
  %p4 = getelementptr float, ptr addrspace(1) %in, i32 %i5
  %v4 = load float, ptr addrspace(1) %p4
  %s5 = fadd float %s4, %v4
  %i6 = add i32 %i5, %n
  %p5 = getelementptr float, ptr addrspace(1) %in, i32 %i6
  %v5 = load float, ptr addrspace(1) %p5
  %s6 = fadd float %s5, %v5
  %i7 = add i32 %i6, %n
  %p6 = getelementptr float, ptr addrspace(1) %in, i32 %i7
  %v6 = load float, ptr addrspace(1) %p6
  %s7 = fadd float %s6, %v6
  %i8 = add i32 %i7, %n
  %p7 = getelementptr float, ptr addrspace(1) %in, i32 %i8
  %v7 = load float, ptr addrspace(1) %p7
  %s8 = fadd float %s7, %v7
  store float %s8, ptr addrspace(1) %out
  ret void
}
