; Each branch computes the address of each symbol once.
; RUN: llc -mcpu=gfx1100 -verify-machineinstrs < %s | FileCheck --check-prefix=A %s
; RUN: llc -mcpu=gfx1100 -verify-machineinstrs < %s | FileCheck --check-prefix=B %s
; RUN: llc -mcpu=gfx1200 -verify-machineinstrs < %s | FileCheck --check-prefix=A %s
; RUN: llc -mcpu=gfx1200 -verify-machineinstrs < %s | FileCheck --check-prefix=B %s

; A-COUNT-2: a@rel32@lo
; A-NOT: a@rel32@lo
; B-COUNT-2: b@rel32@lo
; B-NOT: b@rel32@lo
@a = internal addrspace(1) global i32 0
@b = internal addrspace(1) global i32 0

define amdgpu_kernel void @k(i1 %c) {
  br i1 %c, label %one, label %other
one:
  store i32 1, ptr addrspace(1) @a
  store i32 2, ptr addrspace(1) @b
  ret void
other:
  store i32 3, ptr addrspace(1) @a
  store i32 4, ptr addrspace(1) @b
  ret void
}
