; c[i] = a[i] + b[i] for each i below n, in workgroups of 64.
target triple = "amdgcn-amd-amdhsa"

define amdgpu_kernel void @vector_add(ptr addrspace(1) noalias %c, ptr addrspace(1) %a, ptr addrspace(1) %b, i32 %n) #0 {
entry:
  %group = call i32 @llvm.amdgcn.workgroup.id.x()
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %first = shl i32 %group, 6
  %i = add i32 %first, %lane
  %inside = icmp ult i32 %i, %n
  br i1 %inside, label %body, label %done

body:
  %index = zext i32 %i to i64
  %a.at = getelementptr inbounds float, ptr addrspace(1) %a, i64 %index
  %b.at = getelementptr inbounds float, ptr addrspace(1) %b, i64 %index
  %c.at = getelementptr inbounds float, ptr addrspace(1) %c, i64 %index
  %x = load float, ptr addrspace(1) %a.at
  %y = load float, ptr addrspace(1) %b.at
  %sum = fadd float %x, %y
  store float %sum, ptr addrspace(1) %c.at
  br label %done

done:
  ret void
}

attributes #0 = { "amdgpu-flat-work-group-size"="64,64" }
