; RUN: llc -mcpu=gfx1100 -verify-machineinstrs < %s | FileCheck %s
; RUN: llc -mcpu=gfx1200 -verify-machineinstrs < %s | FileCheck %s
; A hidden argument is read with the others, before the branch. What lies past them is not.
; CHECK: s_load_b32 {{.*}}, 0x1c
; CHECK: s_cbranch
; CHECK: s_load_b32 {{.*}}, 0x1010
define amdgpu_kernel void @k(ptr addrspace(1) %out, i32 %n) {
  %any = icmp ne i32 %n, 0
  br i1 %any, label %then, label %end
then:
  %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %near = getelementptr i8, ptr addrspace(4) %hidden, i64 12
  %far = getelementptr i8, ptr addrspace(4) %hidden, i64 4096
  %size = load i32, ptr addrspace(4) %near
  %other = load i32, ptr addrspace(4) %far
  %sum = add i32 %size, %other
  store i32 %sum, ptr addrspace(1) %out
  br label %end
end:
  ret void
}
