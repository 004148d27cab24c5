; A buffer load writes nothing, and is uniform if its operands are. A buffer store writes only its descriptor's object.
; RUN: llc -mcpu=gfx1100 -verify-machineinstrs < %s | FileCheck %s
; RUN: llc -mcpu=gfx1200 -verify-machineinstrs < %s | FileCheck %s

; CHECK-LABEL: after_load:
; CHECK-NOT: global_load
; CHECK-NOT: exec
; CHECK: s_endpgm
define amdgpu_kernel void @after_load(ptr addrspace(8) %r, ptr addrspace(1) %p, ptr addrspace(1) %o) {
  %a = call i32 @llvm.amdgcn.raw.ptr.buffer.load.i32(ptr addrspace(8) %r, i32 0, i32 0, i32 0)
  %u = load i32, ptr addrspace(1) %p
  %c = icmp ugt i32 %a, %u
  br i1 %c, label %then, label %done
then:
  store i32 %u, ptr addrspace(1) %o
  br label %done
done:
  ret void
}

; CHECK-LABEL: after_store:
; CHECK-DAG: s_load_b32
; CHECK-DAG: global_load_b32 {{.*}} offset:8
define amdgpu_kernel void @after_store(ptr addrspace(1) noalias %written, ptr addrspace(1) %other) {
  %r = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc(ptr addrspace(1) %written, i16 0, i64 64, i32 0)
  call void @llvm.amdgcn.raw.ptr.buffer.store.i32(i32 1, ptr addrspace(8) %r, i32 8, i32 0, i32 0)
  %at = getelementptr i8, ptr addrspace(1) %written, i32 8
  %changed = load i32, ptr addrspace(1) %at
  %unchanged = load i32, ptr addrspace(1) %other
  %sum = add i32 %changed, %unchanged
  store i32 %sum, ptr addrspace(1) %other
  ret void
}
