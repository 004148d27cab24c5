; A scalar load reaches as far as its offset field: 20 bits and a sign on gfx11, 23 and a sign on gfx12.
; RUN: llc -mcpu=gfx1100 -verify-machineinstrs < %s | FileCheck --check-prefixes=CHECK,GFX11 %s
; RUN: llc -mcpu=gfx1200 -verify-machineinstrs < %s | FileCheck --check-prefixes=CHECK,GFX12 %s

; CHECK-LABEL: last:
; CHECK: s_load_b32 {{.*}} 0xffffc
define amdgpu_cs void @last(ptr addrspace(4) inreg %p, ptr addrspace(1) %out) {
  %at = getelementptr i8, ptr addrspace(4) %p, i64 1048572
  %v = load i32, ptr addrspace(4) %at
  store i32 %v, ptr addrspace(1) %out
  ret void
}

; CHECK-LABEL: beyond:
; GFX11: s_add{{.*}} 0x100000
; GFX12: s_load_b32 {{.*}} 0x100000
define amdgpu_cs void @beyond(ptr addrspace(4) inreg %p, ptr addrspace(1) %out) {
  %at = getelementptr i8, ptr addrspace(4) %p, i64 1048576
  %v = load i32, ptr addrspace(4) %at
  store i32 %v, ptr addrspace(1) %out
  ret void
}
