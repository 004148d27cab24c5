; RUN: llc -mcpu=gfx1100 -verify-machineinstrs < %s | FileCheck %s
; The lanes that skip the load store a frozen poison, which must be no stale register.
; CHECK: mov_b32{{(_e32)?}} v{{[0-9]+}}, 0
; CHECK: global_load_b32
define void @f(ptr addrspace(1) %p, i1 %c) {
entry:
  br i1 %c, label %load, label %join
load:
  %v = load i32, ptr addrspace(1) %p
  br label %join
join:
  %either = phi i32 [ poison, %entry ], [ %v, %load ]
  %frozen = freeze i32 %either
  store i32 %frozen, ptr addrspace(1) %p
  ret void
}
