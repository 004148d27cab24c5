; y[i] = *scale / 2 * x[i] + y[i] for every i below n. docs/tutorial.md follows this kernel through the compiler.
define amdgpu_kernel void @saxpy(ptr addrspace(1) %x, ptr addrspace(1) %y, ptr addrspace(1) %scale, i32 %n) {
entry:
  %group = call i32 @llvm.amdgcn.workgroup.id.x()
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %first = mul i32 %group, 256
  %i = add i32 %first, %lane
  %inside = icmp ult i32 %i, %n
  br i1 %inside, label %body, label %done

body:
  %index = zext i32 %i to i64
  %px = getelementptr inbounds float, ptr addrspace(1) %x, i64 %index
  %py = getelementptr inbounds float, ptr addrspace(1) %y, i64 %index
  %s = load float, ptr addrspace(1) %scale
  %a = fmul float %s, 0.5
  %xi = load float, ptr addrspace(1) %px
  %yi = load float, ptr addrspace(1) %py
  %product = fmul contract float %a, %xi
  %sum = fadd contract float %product, %yi
  store float %sum, ptr addrspace(1) %py
  br label %done

done:
  ret void
}
