; Bit 31 makes a buffer access volatile: it is never dropped, merged or reordered.
; RUN: llc -mcpu=gfx1100 -verify-machineinstrs < %s | FileCheck %s
; RUN: llc -mcpu=gfx1200 -verify-machineinstrs < %s | FileCheck %s

; CHECK-LABEL: plain_and_unused:
; CHECK-NOT: buffer_load
; CHECK: s_endpgm
define amdgpu_kernel void @plain_and_unused(ptr addrspace(8) %rsrc) {
  %tid = call i32 @llvm.amdgcn.workitem.id.x()
  %v = call i32 @llvm.amdgcn.raw.ptr.buffer.load.i32(ptr addrspace(8) %rsrc, i32 %tid, i32 0, i32 0)
  ret void
}

; CHECK-LABEL: loaded_twice:
; CHECK-COUNT-2: buffer_load_b32
; CHECK-NOT: buffer_load
; CHECK: s_endpgm
define amdgpu_kernel void @loaded_twice(ptr addrspace(8) %rsrc) {
  %tid = call i32 @llvm.amdgcn.workitem.id.x()
  %v = call i32 @llvm.amdgcn.raw.ptr.buffer.load.i32(ptr addrspace(8) %rsrc, i32 %tid, i32 0, i32 -2147483648)
  %w = call i32 @llvm.amdgcn.raw.ptr.buffer.load.i32(ptr addrspace(8) %rsrc, i32 %tid, i32 0, i32 -2147483648)
  ret void
}

; CHECK-LABEL: side_by_side:
; CHECK-COUNT-2: buffer_store_b32
; CHECK-NOT: buffer_store
; CHECK: s_endpgm
define amdgpu_kernel void @side_by_side(ptr addrspace(8) %rsrc, i32 %n) {
  call void @llvm.amdgcn.raw.ptr.buffer.store.i32(i32 %n, ptr addrspace(8) %rsrc, i32 0, i32 0, i32 -2147483648)
  call void @llvm.amdgcn.raw.ptr.buffer.store.i32(i32 %n, ptr addrspace(8) %rsrc, i32 4, i32 0, i32 -2147483648)
  ret void
}

; CHECK-LABEL: in_order:
; CHECK: buffer_load_b32
; CHECK: {{s_waitcnt vmcnt\(0\)|s_wait_loadcnt 0x0}}
; CHECK: ds_store_b32
; CHECK: buffer_store_b32
; CHECK: buffer_load_b32
define amdgpu_kernel void @in_order(ptr addrspace(3) %lds, ptr addrspace(8) %rsrc, i32 %n) {
  %tid = call i32 @llvm.amdgcn.workitem.id.x()
  %v = call i32 @llvm.amdgcn.raw.ptr.buffer.load.i32(ptr addrspace(8) %rsrc, i32 %tid, i32 0, i32 -2147483648)
  store volatile i32 1, ptr addrspace(3) %lds
  call void @llvm.amdgcn.raw.ptr.buffer.store.i32(i32 %n, ptr addrspace(8) %rsrc, i32 %tid, i32 0, i32 -2147483648)
  %w = call i32 @llvm.amdgcn.raw.ptr.buffer.load.i32(ptr addrspace(8) %rsrc, i32 %tid, i32 0, i32 -2147483648)
  ret void
}
