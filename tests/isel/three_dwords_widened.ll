; gfx11 loads four dwords for three where the alignment makes that safe.
; RUN: llc -mcpu=gfx1100 -verify-machineinstrs < %s | FileCheck --check-prefix=GFX11 %s
; RUN: llc -mcpu=gfx1200 -verify-machineinstrs < %s | FileCheck --check-prefix=GFX12 %s

; GFX11-NOT: s_load_b64
; GFX11: s_load_b128
; GFX11-NOT: s_load_b64
; GFX11: global_store_b96
; GFX11-NOT: s_load_b64

; GFX12: s_load_b96
define amdgpu_cs void @widened(ptr addrspace(4) inreg %p, ptr addrspace(1) %out) {
  %v = load <3 x i32>, ptr addrspace(4) %p, align 16
  store <3 x i32> %v, ptr addrspace(1) %out
  ret void
}
