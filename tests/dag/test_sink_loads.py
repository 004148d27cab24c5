"""A tile that is loaded from LDS moves to the block that reads it, unless a write or a divergent branch is between."""

import pytest
from lane_kernel import KERNEL, LANE, folded, run

from dagisel.testing import instructions

TILE = "@tile = internal addrspace(3) global [2048 x i32] poison\n"
UNIFORM, DIVERGENT = "icmp ne i32 %n, 0", "icmp ult i32 %x, 99"


def body(condition, between=""):
    rows = range(50)
    fill = "".join(
        f"%i{k} = add i32 %lane, {32 * k}\n%p{k} = getelementptr i32, ptr addrspace(3) @tile, i32 %i{k}\n"
        f"store volatile i32 %x, ptr addrspace(3) %p{k}\n"
        for k in rows
    )
    return f"""{fill}
      fence syncscope("workgroup") seq_cst
      {"".join(f"%v{k} = load i32, ptr addrspace(3) %p{k} " for k in rows)}
      {between}
      %go = {condition}
      br i1 %go, label %use, label %end
    use:
      {folded([f"%v{k}" for k in rows]).replace("%result", "%total")}
      store volatile i32 %total, ptr addrspace(1) %own
      br label %end
    end:
      %result = load volatile i32, ptr addrspace(1) %own"""


@pytest.mark.parametrize(
    ("text", "sinks"),
    [
        (body(UNIFORM), True),
        (body(UNIFORM, "store i32 0, ptr addrspace(3) %p7"), False),
        (body(DIVERGENT), False),
    ],
    ids=["uniform", "store", "divergent"],
)
def test_a_tile_sinks_only_where_nothing_is_in_the_way(text, sinks):
    names = [line.split()[0] for line in instructions(TILE + KERNEL.format(body=text), "gfx1100")]
    first_load = next(at for at, name in enumerate(names) if name.startswith("ds_load"))
    assert any(name.startswith("s_cbranch") for name in names[:first_load]) == sinks
    assert run("gfx1100", text, n=1, before=TILE) == (50 * LANE).tolist()


def test_many_halves_are_packed_before_a_branch():
    loads = "".join(
        f"%q{k} = getelementptr i16, ptr addrspace(1) %own, i32 {64 * k}\n%h{k} = load i16, ptr addrspace(1) %q{k}\n"
        for k in range(32)
    )
    packs = "".join(
        f"%a{k} = insertelement <2 x i16> poison, i16 %h{2 * k}, i32 0\n"
        f"%b{k} = insertelement <2 x i16> %a{k}, i16 %h{2 * k + 1}, i32 1\n"
        f"store volatile <2 x i16> %b{k}, ptr addrspace(1) %own\n"
        for k in range(16)
    )
    text = f"{loads}%go = {UNIFORM}\nbr i1 %go, label %use, label %end\nuse:\n{packs}br label %end\n"
    text += "end:\n%result = add i32 0, 0"
    names = [line.split()[0] for line in instructions(KERNEL.format(body=text), "gfx1100")]
    branch = next(at for at, name in enumerate(names) if name.startswith("s_cbranch"))
    assert not {"v_lshl_or_b32", "v_perm_b32"} & set(names[branch:])
    assert names[branch:].count("global_store_b32") == 17
