; RUN: llc -mcpu=gfx1100 -verify-machineinstrs < %s | FileCheck %s
; RUN: llc -mcpu=gfx1200 -verify-machineinstrs < %s | FileCheck %s
; Eight neighbouring bytes, each extended.
; CHECK: global_load_b64
; CHECK-NOT: global_load
; CHECK-NOT: v_and_b32
; CHECK: s_setpc_b64
define i32 @f(ptr addrspace(1) %p) {
  %s0 = add i32 0, 0
  %p0 = getelementptr inbounds i8, ptr addrspace(1) %p, i64 2
  %b0 = load i8, ptr addrspace(1) %p0, align 1
  %e0 = sext i8 %b0 to i32
  %s1 = add i32 %s0, %e0
  %p1 = getelementptr inbounds i8, ptr addrspace(1) %p, i64 3
  %b1 = load i8, ptr addrspace(1) %p1, align 1
  %e1 = sext i8 %b1 to i32
  %s2 = add i32 %s1, %e1
  %p2 = getelementptr inbounds i8, ptr addrspace(1) %p, i64 4
  %b2 = load i8, ptr addrspace(1) %p2, align 1
  %e2 = sext i8 %b2 to i32
  %s3 = add i32 %s2, %e2
  %p3 = getelementptr inbounds i8, ptr addrspace(1) %p, i64 5
  %b3 = load i8, ptr addrspace(1) %p3, align 1
  %e3 = sext i8 %b3 to i32
  %s4 = add i32 %s3, %e3
  %p4 = getelementptr inbounds i8, ptr addrspace(1) %p, i64 6
  %b4 = load i8, ptr addrspace(1) %p4, align 1
  %e4 = sext i8 %b4 to i32
  %s5 = add i32 %s4, %e4
  %p5 = getelementptr inbounds i8, ptr addrspace(1) %p, i64 7
  %b5 = load i8, ptr addrspace(1) %p5, align 1
  %e5 = sext i8 %b5 to i32
  %s6 = add i32 %s5, %e5
  %p6 = getelementptr inbounds i8, ptr addrspace(1) %p, i64 8
  %b6 = load i8, ptr addrspace(1) %p6, align 1
  %e6 = sext i8 %b6 to i32
  %s7 = add i32 %s6, %e6
  %p7 = getelementptr inbounds i8, ptr addrspace(1) %p, i64 9
  %b7 = load i8, ptr addrspace(1) %p7, align 1
  %e7 = sext i8 %b7 to i32
  %s8 = add i32 %s7, %e7
  ret i32 %s8
}
