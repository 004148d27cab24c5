; RUN: llc -mcpu=gfx1100 -verify-machineinstrs < %s | FileCheck %s
; An inbounds base is a real address, so it is not negative, and gfx11 may add the instruction's offset to it.
; CHECK-LABEL: inbounds:
; CHECK: scratch_load_b64 {{.*}}, v0, off
; CHECK-NOT: scratch_load
; CHECK: s_setpc_b64
define i32 @inbounds(ptr addrspace(5) %p) {
  %q = getelementptr inbounds i8, ptr addrspace(5) %p, i32 4
  %a = load i32, ptr addrspace(5) %p
  %b = load i32, ptr addrspace(5) %q
  %sum = add i32 %a, %b
  ret i32 %sum
}

; CHECK-LABEL: anywhere:
; CHECK: v_add_nc_u32{{.*}} 4, v0
; CHECK-NOT: offset:
; CHECK: s_setpc_b64
define i32 @anywhere(ptr addrspace(5) %p) {
  %q = getelementptr i8, ptr addrspace(5) %p, i32 4
  %b = load i32, ptr addrspace(5) %q
  ret i32 %b
}
