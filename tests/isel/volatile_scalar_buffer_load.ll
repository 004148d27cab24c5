; A scalar buffer load cannot be volatile, so bit 31 of its last operand is an error.
; RUN: not llc -mcpu=gfx1100 < %s 2>&1 | FileCheck %s
; RUN: not llc -mcpu=gfx1200 < %s 2>&1 | FileCheck %s

; CHECK: :7: error: {{.*(volatile|bit 31)}}
define amdgpu_cs void @refused(<4 x i32> inreg %d, ptr addrspace(1) %out) {
  %v = call i32 @llvm.amdgcn.s.buffer.load.i32(<4 x i32> %d, i32 0, i32 -2147483648)
  store i32 %v, ptr addrspace(1) %out
  ret void
}
