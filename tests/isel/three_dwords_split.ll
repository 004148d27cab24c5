; Only gfx12 has s_load_b96. gfx11 splits a load of three dwords.
; RUN: llc -mcpu=gfx1100 -verify-machineinstrs < %s | FileCheck --check-prefix=GFX11 %s
; RUN: llc -mcpu=gfx1100 -verify-machineinstrs < %s | FileCheck --check-prefix=GFX11-OTHER %s
; RUN: llc -mcpu=gfx1200 -verify-machineinstrs < %s | FileCheck --check-prefix=GFX12 %s

; GFX11-DAG: s_load_b64
; GFX11-DAG: s_load_b32
; GFX11-OTHER-NOT: {{s_load_b96|s_load_b128|global_load}}

; GFX12-NOT: {{s_load_b64|global_load}}
; GFX12: s_load_b96
; GFX12-NOT: {{s_load_b64|global_load}}
define amdgpu_cs void @split(ptr addrspace(4) inreg %p, ptr addrspace(1) %out) {
  %v = load <3 x i32>, ptr addrspace(4) %p, align 4
  store <3 x i32> %v, ptr addrspace(1) %out
  ret void
}
