; RUN: llc -mcpu=gfx1100 -verify-machineinstrs < %s | FileCheck %s
; DPP reads another lane's register, so even an inline constant must be in one.
; CHECK: v_mov_b32_dpp v{{[0-9]+}}, v{{[0-9]+}} row_shr:1
define i32 @f(i32 %old) {
  %r = call i32 @llvm.amdgcn.update.dpp.i32(i32 %old, i32 7, i32 273, i32 15, i32 15, i1 false)
  ret i32 %r
}
