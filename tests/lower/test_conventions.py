"""Functions of different calling conventions keep one another's registers."""

import pytest
from lane_kernel import KERNEL, LANE, launch
from llc_code import link, llc_object
from oracles import CHIPS

import dagisel

pytestmark = pytest.mark.parametrize("chip", CHIPS)


def busy_function(name, convention, calls=""):
    """Returns 7 * x + 210 * n, plus what `calls` adds to %inner. Twenty uniform values are live across those."""
    made = "".join(
        f'%m{k} = mul i32 %n, {k}\n%u{k} = call i32 asm sideeffect "s_mov_b32 $0, $1", "=s,s"(i32 %m{k})\n'
        for k in range(1, 21)
    )
    summed = "".join(f"%s{k} = add i32 %s{k - 1}, %u{k}\n" for k in range(1, 21))
    return f"""define hidden {convention} i32 @{name}(i32 %x, i32 inreg %n) noinline {{
      {made}
      {calls or "%inner = add i32 0, 0"}
      %own = mul i32 %x, 7
      %s0 = add i32 %own, %inner
      {summed}
      ret i32 %s20
    }}
    """


@pytest.mark.parametrize("by_llc", [False, True])
@pytest.mark.parametrize("conventions", [("ccc", "amdgpu_gfx", "ccc"), ("amdgpu_gfx", "ccc", "amdgpu_gfx")])
def test_conventions_with_different_saved_registers_call_each_other(chip, conventions, by_llc):
    names = ("outer", "middle", "inner")
    calls = [
        f"call {convention} i32 @{name}(i32 %x, i32 inreg %n)"
        for name, convention in zip(names, conventions, strict=True)
    ]
    declarations = [
        f"declare hidden {convention} i32 @{name}(i32, i32 inreg)\n"
        for name, convention in zip(names, conventions, strict=True)
    ]
    objects = [dagisel.compile(declarations[0] + KERNEL.format(body=f"%result = {calls[0]}"), chip, verify=True).object]
    for at, name in enumerate(names):
        is_last = name == "inner"
        ir = busy_function(name, conventions[at], "" if is_last else f"%inner = {calls[at + 1]}")
        ir += "" if is_last else declarations[at + 1]
        is_llcs = by_llc and conventions[at] == "ccc"  # for amdhsa, llc calls amdgpu_gfx functions but makes none
        objects.append(llc_object(ir, chip) if is_llcs else dagisel.compile(ir, chip, verify=True).object)
    assert launch(link(*objects), LANE, 5) == (3 * (7 * LANE + 210 * 5)).tolist()
