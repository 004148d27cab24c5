; RUN: llc -mcpu=gfx1100 -verify-machineinstrs < %s | FileCheck %s
; RUN: llc -mcpu=gfx1200 -verify-machineinstrs < %s | FileCheck %s

; CHECK-LABEL: dwords:
; CHECK: buffer_load_b64
; CHECK-NOT: buffer_load
define i32 @dwords(ptr addrspace(8) inreg %buffer, i32 %at) {
  %next = add nuw i32 %at, 4
  %a = call i32 @llvm.amdgcn.raw.ptr.buffer.load.i32(ptr addrspace(8) %buffer, i32 %at, i32 0, i32 0)
  %b = call i32 @llvm.amdgcn.raw.ptr.buffer.load.i32(ptr addrspace(8) %buffer, i32 %next, i32 0, i32 0)
  %sum = add i32 %a, %b
  ret i32 %sum
}

; The first may lie inside the buffer and the second outside.
; CHECK-LABEL: halves:
; CHECK-COUNT-2: buffer_load_{{(u16|d16)}}
define i16 @halves(ptr addrspace(8) inreg %buffer, i32 %at) {
  %next = add nuw i32 %at, 2
  %a = call i16 @llvm.amdgcn.raw.ptr.buffer.load.i16(ptr addrspace(8) %buffer, i32 %at, i32 0, i32 0)
  %b = call i16 @llvm.amdgcn.raw.ptr.buffer.load.i16(ptr addrspace(8) %buffer, i32 %next, i32 0, i32 0)
  %sum = add i16 %a, %b
  ret i16 %sum
}

; CHECK-LABEL: swizzled:
; CHECK-COUNT-2: buffer_load_b32
define i32 @swizzled(ptr addrspace(8) inreg %buffer, i32 %at) {
  %next = add nuw i32 %at, 4
  %a = call i32 @llvm.amdgcn.raw.ptr.buffer.load.i32(ptr addrspace(8) %buffer, i32 %at, i32 0, i32 72)
  %b = call i32 @llvm.amdgcn.raw.ptr.buffer.load.i32(ptr addrspace(8) %buffer, i32 %next, i32 0, i32 72)
  %sum = add i32 %a, %b
  ret i32 %sum
}
