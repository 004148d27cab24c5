; A counter that is known only once its loop is gone leaves a 64-bit sum and its low half both as constants.
; RUN: llc -mcpu=gfx1100 -verify-machineinstrs < %s | FileCheck %s
; CHECK: mov_b32 v{{[0-9]+}}, 1
; CHECK: global_store_b64

define amdgpu_kernel void @once(ptr addrspace(1) %wide, ptr addrspace(1) %narrow) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %next = add nuw nsw i64 %i, 1
  %again = icmp slt i64 %next, 1
  br i1 %again, label %loop, label %done
done:
  %low = trunc i64 %next to i32
  store i64 %next, ptr addrspace(1) %wide
  store i32 %low, ptr addrspace(1) %narrow
  ret void
}
