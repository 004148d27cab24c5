; A pixel shader: it interpolates a coordinate, records it, drops the pixels left of an edge, and samples a texture.
target triple = "amdgcn-amd-amdpal"

define amdgpu_ps void @pixel(<8 x i32> inreg %image, <4 x i32> inreg %sampler, ptr addrspace(8) inreg %log,
                             i32 inreg %primitive, <2 x float> %weights, i32 %slot) {
  %i = extractelement <2 x float> %weights, i32 0
  %j = extractelement <2 x float> %weights, i32 1
  %corners = call float @llvm.amdgcn.lds.param.load(i32 0, i32 0, i32 %primitive)
  %half = call float @llvm.amdgcn.interp.inreg.p10(float %corners, float %i, float %corners)
  %u = call float @llvm.amdgcn.interp.inreg.p2(float %corners, float %j, float %half)
  call void @llvm.amdgcn.raw.ptr.buffer.store.f32(float %u, ptr addrspace(8) %log, i32 %slot, i32 0, i32 0)
  %inside = fcmp ogt float %u, 0.25
  call void @llvm.amdgcn.wqm.demote(i1 %inside)
  %scaled = fmul float %u, 4.0
  %texel = call float @llvm.amdgcn.image.sample.1d.f32.f32(i32 1, float %scaled, <8 x i32> %image, <4 x i32> %sampler,
                                                           i1 false, i32 0, i32 0)
  %red = fmul float %texel, 0.5
  call void @llvm.amdgcn.exp.f32(i32 0, i32 1, float %red, float poison, float poison, float poison, i1 true, i1 true)
  ret void
}
