"""Functions of different calling conventions keep one another's registers."""

import pytest
from lane_kernel import KERNEL, LANE, launch
from llc_code import assemble, link, llc_object
from oracles import CHIPS, run_tool

import dagisel
from dagisel import views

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


def large_results(count, result, limit):
    """Three modules' worth of functions. %result is the sum over k of (k + 1) * (x + k), and 7 * x + 210 * n."""
    type = f"<{count} x i32>"
    steps = f"{type} <{', '.join(f'i32 {k}' for k in range(count))}>"
    make = f"hidden amdgpu_gfx {result} {type} @make(i32 %x) {limit}"
    total = f"hidden amdgpu_gfx i32 @total(i32 %x, i32 inreg %n) {limit}"
    maker = f"""define {make} {{
      %one = insertelement {type} poison, i32 %x, i32 0
      %all = shufflevector {type} %one, {type} poison, {type} zeroinitializer
      %made = add {steps}, %all
      ret {type} %made
    }}"""
    calls = f"""%made = call amdgpu_gfx {result} {type} @make(i32 %x)
      %weights = add {steps}, splat (i32 1)
      %weighted = mul {type} %made, %weights
      %inner = call i32 @llvm.vector.reduce.add({type} %weighted)"""
    summer = busy_function("total", "amdgpu_gfx", calls).replace("noinline", limit) + f"declare {make}"
    # These are in callee-saved registers across the call.
    kept = "".join(f'%k{k} = call i32 asm sideeffect "v_mov_b32 $0, $1", "=v,v"(i32 %x)\n' for k in range(12))
    undone = "".join(f"%r{k + 1} = xor i32 %r{k}, %k{k}\n" for k in range(12))
    body = f"{kept}%r0 = call amdgpu_gfx i32 @total(i32 %x, i32 inreg %n)\n{undone}%result = add i32 %r12, 0"
    return f"declare {total}\n" + KERNEL.format(body=body), summer, maker


@pytest.mark.parametrize(
    ("count", "result", "limit"),
    [(40, "", ""), (100, "", ""), (137, "", ""), (72, "", '"amdgpu-num-vgpr"="64"'), (2, "inreg", "")],
)
def test_a_large_result_of_a_gfx_function_is_where_llc_has_it(chip, count, result, limit):
    modules = large_results(count, result, limit)
    expected = (sum((k + 1) * (LANE + k) for k in range(count)) + 7 * LANE + 210 * 5).tolist()
    ours = [dagisel.compile(ir, chip, verify=True).object for ir in modules]
    assert launch(link(*ours), LANE, 5) == expected
    assert dagisel.compile(views.dump(modules[1], chip, stop_after="allocate")).object == ours[1]
    text = run_tool("llc-22", "-mtriple=amdgcn-amd-amdpal", f"-mcpu={chip}", input=modules[2]).decode()
    theirs = assemble(text.partition(".amd_amdgpu_isa")[0].replace("amdpal", "amdhsa"), chip)
    assert launch(link(*ours[:2], theirs), LANE, 5) == expected
