; RUN: llc -mcpu=gfx1100 -verify-machineinstrs < %s | FileCheck %s
; A member that lies across two dwords is shifted out of them, and does not cut the run in two.
; CHECK: global_load_b64
; CHECK-NOT: global_load
; CHECK: v_alignbit_b32
; CHECK: s_setpc_b64
define i32 @f(ptr addrspace(1) %p) {
  %p1 = getelementptr i8, ptr addrspace(1) %p, i64 1
  %p3 = getelementptr i8, ptr addrspace(1) %p, i64 3
  %p7 = getelementptr i8, ptr addrspace(1) %p, i64 7
  %a = load i8, ptr addrspace(1) %p
  %b = load i16, ptr addrspace(1) %p1, align 1
  %c = load i32, ptr addrspace(1) %p3, align 1
  %d = load i8, ptr addrspace(1) %p7
  %bytes = mul i8 %a, %d
  %x = zext i8 %bytes to i32
  %y = zext i16 %b to i32
  %sum = add i32 %x, %y
  %result = mul i32 %sum, %c
  ret i32 %result
}
