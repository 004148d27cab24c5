; RUN: llc -mcpu=gfx1100 -verify-machineinstrs < %s | FileCheck %s
; RUN: llc -mcpu=gfx1200 -verify-machineinstrs < %s | FileCheck %s
; Pairs of bfloat that are aligned only to two bytes.
; CHECK: global_load_b128
; CHECK-NOT: global_load
target triple = "amdgcn-amd-amdhsa"
define <8 x bfloat> @f(ptr addrspace(1) %p) {
  %p0 = getelementptr inbounds bfloat, ptr addrspace(1) %p, i64 0
  %v0 = load <2 x bfloat>, ptr addrspace(1) %p0, align 2
  %p1 = getelementptr inbounds bfloat, ptr addrspace(1) %p, i64 2
  %v1 = load <2 x bfloat>, ptr addrspace(1) %p1, align 2
  %p2 = getelementptr inbounds bfloat, ptr addrspace(1) %p, i64 4
  %v2 = load <2 x bfloat>, ptr addrspace(1) %p2, align 2
  %p3 = getelementptr inbounds bfloat, ptr addrspace(1) %p, i64 6
  %v3 = load <2 x bfloat>, ptr addrspace(1) %p3, align 2
  %a = shufflevector <2 x bfloat> %v0, <2 x bfloat> %v1, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %b = shufflevector <2 x bfloat> %v2, <2 x bfloat> %v3, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %r = shufflevector <4 x bfloat> %a, <4 x bfloat> %b, <8 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7>
  ret <8 x bfloat> %r
}
