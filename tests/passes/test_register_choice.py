"""Registers are chosen so that instructions pair, need no copies and need no waits."""

import re

from lane_kernel import KERNEL, LANE, folded, run

import dagisel
from dagisel.testing import instructions


def starting(lines, prefix):
    return sum(line.startswith(prefix) for line in lines)


def test_the_multiply_adds_of_a_tile_all_pair():
    cells = [(i, j) for i in range(4) for j in range(4)]
    phis = "".join(f"%c0.{i}{j} = phi float [0.0, %entry], [%c2.{i}{j}, %loop]\n" for i, j in cells)
    work = ""
    for k in range(2):
        for name in "ab":
            work += f"%{name}{k} = load volatile <4 x float>, ptr addrspace(1) %own\n"
            work += "".join(f"%{name}{k}.{i} = extractelement <4 x float> %{name}{k}, i32 {i}\n" for i in range(4))
        for i, j in cells:
            work += (
                f"%c{k + 1}.{i}{j} = call float @llvm.fma.f32(float %a{k}.{i}, float %b{k}.{j}, float %c{k}.{i}{j})\n"
            )
    stores = "".join(f"store volatile float %c2.{i}{j}, ptr addrspace(1) %own\n" for i, j in cells)
    body = f"""br label %loop
    loop:
      %i = phi i32 [0, %entry], [%result, %loop]
      {phis}{work}
      %result = add i32 %i, 1
      %again = icmp ult i32 %result, %n
      br i1 %again, label %loop, label %end
    end:
      {stores}"""
    lines = instructions(KERNEL.format(body=body), "gfx1100", disable=("unroll",))
    assert starting(lines, "v_dual_fmac_f32") == 16 and starting(lines, "v_fma") == 0


def test_straight_code_on_gfx12_takes_fresh_sgprs_and_needs_no_waits():
    step = "%m{k} = mul i32 %n, {factor}\n%c{k} = icmp ult i32 %x, %m{k}\n%r{k} = select i1 %c{k}, i32 {k}, i32 %x\n"
    body = "".join(
        step.format(k=k, factor=2 * k + 3) + f"store volatile i32 %r{k}, ptr addrspace(1) %own\n" for k in range(10)
    )
    body += folded(["%r9"])
    assert "s_wait_alu" not in dagisel.compile(KERNEL.format(body=body), "gfx1200").asm
    assert run("gfx1200", body, n=1) == [9 if lane < 21 else lane for lane in LANE]


def test_a_large_argument_spills_no_sgprs():
    kernel = """define amdgpu_kernel void @k([200 x i32] %table) {
      %copy = alloca [200 x i32], addrspace(5)
      store volatile [200 x i32] %table, ptr addrspace(5) %copy
      ret void
    }"""
    lines = instructions(kernel, "gfx1100")
    assert starting(lines, "s_load") >= 13 and starting(lines, "v_writelane") == 0


def test_three_sources_lie_in_three_banks():
    body = "".join(f"%v{k} = load volatile i32, ptr addrspace(1) %own\n" for k in range(12))
    for k in range(4):  # the lowest free registers would put each three in one bank
        body += f"%a{k} = xor i32 %v{k}, %v{k + 4}\n%b{k} = xor i32 %a{k}, %v{k + 8}\n"
        body += f"store volatile i32 %b{k}, ptr addrspace(1) %own\n"
    lines = instructions(KERNEL.format(body=body + folded(["%x"])), "gfx1100")
    sources = [re.findall(r"v(\d+)", line)[1:] for line in lines if line.startswith("v_xor3_b32")]
    assert [len({int(number) % 4 for number in three}) for three in sources] == [3] * 4
