; The instruction, channels, cache bits and waits of image accesses.
; RUN: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx1100 -verify-machineinstrs < %s | FileCheck --check-prefixes=CHECK,GFX11 %s
; RUN: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx1200 -verify-machineinstrs < %s | FileCheck --check-prefixes=CHECK,GFX12 %s

; CHECK-LABEL: unused_channels:
; GFX11: image_load v0, v[0:1], s[0:7] dmask:0x8 dim:SQ_RSRC_IMG_2D unorm
; GFX12: image_load v0, [v0, v1], s[0:7] dmask:0x8 dim:SQ_RSRC_IMG_2D
define amdgpu_cs float @unused_channels(<8 x i32> inreg %image, i32 %x, i32 %y) {
  %texel = call <3 x float> @llvm.amdgcn.image.load.2d(i32 13, i32 %x, i32 %y, <8 x i32> %image, i32 0, i32 0)
  %w = extractelement <3 x float> %texel, i32 2
  ret float %w
}

; CHECK-LABEL: scattered_addresses:
; CHECK-NOT: v_mov
; CHECK: image_load v0, [v1, v0, v1], s[0:7]
define amdgpu_cs float @scattered_addresses(<8 x i32> inreg %image, i32 %x, i32 %y) {
  %texel = call float @llvm.amdgcn.image.load.3d(i32 1, i32 %y, i32 %x, i32 %y, <8 x i32> %image, i32 0, i32 0)
  ret float %texel
}

; CHECK-LABEL: loaded_once_until_a_store:
; CHECK: image_load
; CHECK-NOT: image_load
; CHECK: image_store
; CHECK: image_load
define amdgpu_cs float @loaded_once_until_a_store(<8 x i32> inreg %image, <8 x i32> inreg %other, i32 %x) {
  %a = call float @llvm.amdgcn.image.load.1d(i32 1, i32 %x, <8 x i32> %image, i32 0, i32 0)
  %b = call float @llvm.amdgcn.image.load.1d(i32 1, i32 %x, <8 x i32> %image, i32 0, i32 0)
  %sum = fadd float %a, %b
  call void @llvm.amdgcn.image.store.1d(float %sum, i32 1, i32 %x, <8 x i32> %other, i32 0, i32 0)
  %c = call float @llvm.amdgcn.image.load.1d(i32 1, i32 %x, <8 x i32> %image, i32 0, i32 0)
  ret float %c
}

; CHECK-LABEL: volatile_and_unused:
; GFX11: image_load {{.*}} unorm glc dlc
; GFX11-NEXT: s_waitcnt vmcnt(0)
; GFX11: image_store {{.*}} unorm slc
; GFX12: image_load {{.*}} scope:SCOPE_SYS
; GFX12-NEXT: s_wait_loadcnt 0x0
; GFX12: image_store {{.*}} th:TH_STORE_HT
define amdgpu_cs void @volatile_and_unused(<8 x i32> inreg %image, i32 %x, float %value) {
  %a = call float @llvm.amdgcn.image.load.1d(i32 1, i32 %x, <8 x i32> %image, i32 0, i32 -2147483648)
  call void @llvm.amdgcn.image.store.1d(float %value, i32 1, i32 %x, <8 x i32> %image, i32 0, i32 2)
  ret void
}

; CHECK-LABEL: sample_before_a_release:
; CHECK: image_sample_lz
; GFX11: s_waitcnt vmcnt(0)
; GFX12: s_wait_samplecnt 0x0
; CHECK: global_store_b32
define amdgpu_cs float @sample_before_a_release(<8 x i32> inreg %image, <4 x i32> inreg %sampler, ptr addrspace(1) %flag, float %s) {
  %a = call float @llvm.amdgcn.image.sample.lz.1d(i32 1, float %s, <8 x i32> %image, <4 x i32> %sampler, i1 0, i32 0, i32 0)
  store atomic i32 1, ptr addrspace(1) %flag syncscope("agent") release, align 4
  ret float %a
}

; CHECK-LABEL: lod_warning:
; CHECK: v{{(_dual)?}}_mov_b32{{.*}}, 0
; CHECK: image_sample_lz v{{[0-9]+}}, v0, s[0:7], s[8:11] dmask:0x1 dim:SQ_RSRC_IMG_1D lwe
define amdgpu_cs float @lod_warning(<8 x i32> inreg %image, <4 x i32> inreg %sampler, float %s) {
  %a = call {<4 x float>, i32} @llvm.amdgcn.image.sample.lz.1d(i32 15, float %s, <8 x i32> %image, <4 x i32> %sampler, i1 0, i32 2, i32 0)
  %status = extractvalue {<4 x float>, i32} %a, 1
  %bits = bitcast i32 %status to float
  ret float %bits
}

; CHECK-LABEL: feedback_only:
; CHECK-COUNT-2: image_sample_l {{.*}} dmask:0xf
define amdgpu_cs void @feedback_only(<8 x i32> inreg %image, <4 x i32> inreg %sampler, float %s) {
  call void @llvm.amdgcn.image.sample.l.1d.nortn(i32 15, float %s, float %s, <8 x i32> %image, <4 x i32> %sampler, i1 0, i32 0, i32 0)
  call void @llvm.amdgcn.image.sample.l.1d.nortn(i32 15, float %s, float %s, <8 x i32> %image, <4 x i32> %sampler, i1 0, i32 0, i32 0)
  ret void
}

; A clause holds one kind of instruction, and the second of these goes the sampler's way.
; CHECK-LABEL: load_and_fragments:
; CHECK-NOT: s_clause
define amdgpu_cs {float, <4 x float>} @load_and_fragments(<8 x i32> inreg %image, <5 x i32> %unused, i32 %x) {
  %a = call float @llvm.amdgcn.image.load.2dmsaa(i32 1, i32 %x, i32 %x, i32 %x, <8 x i32> %image, i32 0, i32 0)
  %b = call <4 x float> @llvm.amdgcn.image.msaa.load.2dmsaa(i32 2, i32 %x, i32 %x, i32 %x, <8 x i32> %image, i32 0, i32 0)
  %first = insertvalue {float, <4 x float>} poison, float %a, 0
  %both = insertvalue {float, <4 x float>} %first, <4 x float> %b, 1
  ret {float, <4 x float>} %both
}

; CHECK-LABEL: divergent_descriptor:
; CHECK-COUNT-4: v_cmp{{x?}}_eq_u64
; CHECK-NOT: {{v_mov|v_dual_mov|v_cmp}}
; CHECK: image_load
; CHECK-NOT: v_cmp
; CHECK: s_cbranch_execnz
define amdgpu_cs float @divergent_descriptor(<8 x i32> %image, i32 %x) {
  %a = call float @llvm.amdgcn.image.load.1d(i32 1, i32 %x, <8 x i32> %image, i32 0, i32 0)
  ret float %a
}
