"""Small kernels for faults that random kernels and differential runs have found. Each one runs in the simulator."""

import numpy as np
import pytest
from lane_kernel import KERNEL, LANE, launch, run
from llc_code import link, llc_object
from oracles import CHIPS

import dagisel

pytestmark = pytest.mark.parametrize("chip", CHIPS)


def test_symbols_stay_apart_when_one_is_named_again_outside_its_first_block(chip):
    functions = """
      define internal i32 @ten() noinline { ret i32 10 }
      define internal i32 @one() noinline { ret i32 1 }
    """
    body = """
      %c = icmp eq i32 %n, 0
      br i1 %c, label %then, label %join
    then:
      call i32 @ten()
      br label %join
    join:
      %a = call i32 @ten()
      %b = call i32 @one()
      %result = sub i32 %a, %b
    """
    assert run(chip, body, before=functions) == [9] * 32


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


@pytest.mark.parametrize("mode", ["upward", "downward", "towardzero"])
@pytest.mark.parametrize("wide", ["float", "double"])
def test_narrowing_in_a_given_direction(chip, mode, wide):
    x = np.array([1.0, 1.0001, 1.0009, 1e-9, 65505.0, 1e9, np.inf, 0.0], np.float32)
    x = np.concatenate([x, -x] * 2)
    body = f"""
      %single = bitcast i32 %x to float
      %wide = {"fpext" if wide == "double" else "bitcast"} float %single to {wide}
      %narrow = call half @llvm.fptrunc.round({wide} %wide, metadata !"round.{mode}")
      %back = fpext half %narrow to float
      %result = bitcast float %back to i32
    """
    halves = np.arange(0x7C01, dtype=np.uint16).view(np.float16).astype(np.float32)
    away = {"upward": x > 0, "downward": x < 0, "towardzero": False}[mode]
    size = np.where(away, halves[np.searchsorted(halves, abs(x))], halves[np.searchsorted(halves, abs(x), "right") - 1])
    assert run(chip, body, x.view(np.uint32)) == np.copysign(size, x).view(np.uint32).tolist()


def test_halves_held_as_integers(chip):
    body = """
      %bits = trunc i32 %x to i16
      %wide = call float @llvm.convert.from.fp16.f32(i16 %bits)
      %twice = fadd float %wide, %wide
      %narrow = call i16 @llvm.convert.to.fp16.f32(float %twice)
      %result = zext i16 %narrow to i32
    """
    assert run(chip, body, 0x3C00 + LANE) == (0x4000 + LANE).tolist()


def test_inverse_ballot_of_a_mask_wider_than_the_wave(chip):
    body = """
      %low = zext i32 %n to i64
      %mask = or i64 %low, -4294967296
      %on = call i1 @llvm.amdgcn.inverse.ballot.i64(i64 %mask)
      %result = zext i1 %on to i32
    """
    assert run(chip, body, n=0x8000F0A1) == (0x8000F0A1 >> LANE & 1).tolist()


@pytest.mark.parametrize(
    ("call", "instruction"),
    [("void @llvm.debugtrap()", "s_trap"), ("i64 @llvm.readsteadycounter()", "s_sendmsg_rtn_b64")],
)
def test_intrinsics_without_operands(chip, call, instruction):
    assert instruction in dagisel.compile(KERNEL.format(body=f"call {call}\n%result = add i32 %x, 1"), chip).asm


@pytest.mark.parametrize("max_sgprs", range(12, 18))
def test_a_wave64_mask_that_several_branches_add_to_is_spilled_whole(chip, max_sgprs):
    """Eighteen steps take turns to jump to six exits, whose masks are live all the way."""
    steps = "".join(
        f"""step{k}:
          %u{k} = call i32 asm sideeffect "s_add_i32 $0, $1, {k}", "=s,s,~{{scc}}"(i32 %n)
          %c{k} = icmp eq i32 %x, %u{k}
          br i1 %c{k}, label %exit{k % 6}, label %step{k + 1}
        """
        for k in range(18)
    )
    exits = "".join(f"exit{k}:\nstore volatile i32 {k}, ptr addrspace(1) %own\nbr label %step18\n" for k in range(6))
    body = f"br label %step0\n{steps}{exits}step18:\n%result = load volatile i32, ptr addrspace(1) %own"
    results = run(chip, body, mattr="+wavefrontsize64", max_sgprs=max_sgprs)
    assert results == np.where(LANE < 18, LANE % 6, LANE).tolist()


def test_the_verifier_accepts_a_phi_that_is_undefined_on_every_edge(chip):
    """An irreducible cycle's second entry has a value only from outside, so the one latch carries none for it."""
    body = """
      %odd = trunc i32 %x to i1
      br i1 %odd, label %second, label %first
    first:
      %a = phi i32 [ %x, %entry ], [ %next, %both ]
      %never = icmp eq i32 %a, 1000
      br i1 %never, label %second, label %both
    second:
      %b = phi i32 [ %x, %entry ], [ poison, %first ]
      br label %both
    both:
      %c = phi i32 [ %a, %first ], [ %b, %second ]
      %next = add i32 %c, 10
      %again = icmp ult i32 %next, 40
      br i1 %again, label %first, label %done
    done:
      %result = add i32 %next, 0
    """
    assert run(chip, body) == (40 + LANE % 10).tolist()


def test_an_argument_is_not_taken_for_a_constant_shift(chip):
    """The amount arrives in s24, and shifts by 24 would make the load a signed one."""
    function = f"""
      define internal i32 @f({"i32 inreg, " * 12}i32 inreg %amount, ptr addrspace(1) %own) noinline {{
        %byte = load i8, ptr addrspace(1) %own
        %wide = zext i8 %byte to i32
        %raised = shl i32 %wide, %amount
        %lowered = ashr i32 %raised, %amount
        ret i32 %lowered
      }}"""
    body = f"%result = call i32 @f({'i32 inreg 0, ' * 12}i32 inreg %n, ptr addrspace(1) %own)"
    assert run(chip, body, 200, n=1, before=function) == [200] * 32


def test_a_read_of_the_first_lane_stays_where_its_lanes_agree(chip):
    body = """
      %group = and i32 %x, 3
      %tens = mul i32 %x, 10
      br label %loop
    loop:
      %turn = phi i32 [ 0, %entry ], [ %next, %latch ]
      %old = phi i32 [ 0, %entry ], [ %result, %latch ]
      %mine = icmp eq i32 %group, %turn
      br i1 %mine, label %read, label %latch
    read:
      %got = call i32 @llvm.amdgcn.readlane(i32 %tens, i32 %group)
      br label %latch
    latch:
      %result = phi i32 [ %old, %loop ], [ %got, %read ]
      %next = add i32 %turn, 1
      %again = icmp ult i32 %next, %n
      br i1 %again, label %loop, label %done
    done:
    """
    assert run(chip, body, n=4) == (LANE % 4 * 10).tolist()


def test_a_flat_argument_may_point_at_an_lds_variable(chip):
    function = """
      @cells = addrspace(3) global [32 x i32] poison
      define internal i32 @f(ptr %flat, i32 %x) noinline {
        %local = addrspacecast ptr %flat to ptr addrspace(3)
        %named = getelementptr i32, ptr addrspace(3) @cells, i32 %x
        store i32 1, ptr addrspace(3) %named
        %passed = getelementptr i32, ptr addrspace(3) %local, i32 %x
        store i32 2, ptr addrspace(3) %passed
        %r = load i32, ptr addrspace(3) %named
        ret i32 %r
      }"""
    body = "%result = call i32 @f(ptr addrspacecast (ptr addrspace(3) @cells to ptr), i32 %x)"
    assert run(chip, body, before=function) == [2] * 32


@pytest.mark.parametrize(("whole", "lossy"), [("i8", "i1"), ("i8", "<4 x i1>"), ("i32", "{ i8, i16 }")], ids=str)
def test_a_variable_keeps_its_bits_whatever_else_reads_it(whole, lossy, chip):
    bits = int(whole[1:])
    body = f"""
      %cell = alloca i32, addrspace(5)
      %wide = zext i32 %x to i64
      %narrow = trunc i64 %wide to {whole}
      store {whole} %narrow, ptr addrspace(5) %cell
      %back = load {whole}, ptr addrspace(5) %cell
      %unused = load {lossy}, ptr addrspace(5) %cell
      %grown = zext {whole} %back to i64
      %result = trunc i64 %grown to i32
    """
    assert run(chip, body, 0xFEDCBAFE) == [0xFEDCBAFE & (1 << bits) - 1] * 32


def test_a_loop_may_count_to_the_largest_integer(chip):
    body = """
      %start = or i32 %n, 2147483392
      %first = and i32 %start, 2147483647
      br label %loop
    loop:
      %i = phi i32 [ %first, %entry ], [ %next, %loop ]
      %sum = phi i32 [ 0, %entry ], [ %result, %loop ]
      %result = add i32 %sum, 1
      %next = add nsw i32 %i, 1
      %more = icmp ne i32 %i, 2147483647
      br i1 %more, label %loop, label %done
    done:
    """
    assert run(chip, body, n=250) == [6] * 32


@pytest.mark.parametrize("length", ["200", "%length"])
def test_a_narrow_length_is_unsigned(length, chip):
    body = f"""
      %bytes = alloca [400 x i8], align 4, addrspace(5)
      %middle = getelementptr i8, ptr addrspace(5) %bytes, i32 150
      %last = getelementptr i8, ptr addrspace(5) %middle, i32 199
      store volatile i8 0, ptr addrspace(5) %last
      %length = trunc i32 %n to i8
      call void @llvm.memset(ptr addrspace(5) %middle, i8 7, i8 {length}, i1 false)
      %byte = load volatile i8, ptr addrspace(5) %last
      %result = zext i8 %byte to i32
    """
    assert run(chip, body, n=200) == [7] * 32


@pytest.mark.parametrize(("element", "count"), [("i16", 2), ("i8", 4)])
def test_a_poison_element_leaves_its_neighbours_alone(element, count, chip):
    vector = f"<{count} x {element}>"
    body = f"""
      %zeros = call i32 @llvm.ctlz(i32 %n, i1 true)
      %first = trunc i32 %zeros to {element}
      %second = trunc i32 %x to {element}
      %one = insertelement {vector} zeroinitializer, {element} %first, i32 0
      %two = insertelement {vector} %one, {element} %second, i32 1
      store volatile {vector} %two, ptr addrspace(1) %own
      %place = getelementptr {element}, ptr addrspace(1) %own, i32 1
      %back = load volatile {element}, ptr addrspace(1) %place
      %result = zext {element} %back to i32
    """
    assert run(chip, body, n=0) == LANE.tolist()


def test_an_exchange_between_lanes_is_not_moved_past_a_loop(chip):
    body = """
      %other = call i32 @llvm.amdgcn.ds.swizzle(i32 %x, i32 1055)
      %odd = trunc i32 %x to i1
      br i1 %odd, label %loop, label %done
    loop:
      %i = phi i32 [ 0, %entry ], [ %next, %loop ]
      %next = add i32 %i, 1
      %again = icmp ult i32 %next, %n
      br i1 %again, label %loop, label %after
    after:
      %sum = add i32 %other, %next
      br label %done
    done:
      %result = phi i32 [ 0, %entry ], [ %sum, %after ]
    """
    assert run(chip, body, n=3) == np.where(LANE % 2, (LANE ^ 1) + 3, 0).tolist()


@pytest.mark.parametrize(
    ("before", "body", "message"),
    [
        ("@v = addrspace(3) global i32 poison, !absolute_symbol !0\n!0 = !{i32 8, i32 9}", "", "absolute_symbol"),
        ("@w = addrspace(3) global i32 poison\n@v = alias i32, ptr addrspace(3) @w", "", "is an alias"),
    ],
)
def test_what_would_be_wrong_is_refused(before, body, message, chip):
    with pytest.raises(dagisel.CompileError, match=message):
        run(chip, body + "\n%result = load i32, ptr addrspace(3) @v", before=before)


def test_the_verifier_does_not_take_null_for_a_register_that_a_call_clobbers(chip):
    before = "@c = addrspace(4) constant i32 5\ndefine internal void @f() noinline { ret void }\n"
    body = """
      %wide = zext i32 %x to i64
      %far = shl i64 %wide, 31
      %sum = add i64 %far, 4294967295
      store volatile i64 %sum, ptr addrspace(1) %data
      call void @f()
      %result = load volatile i32, ptr addrspace(4) @c
    """
    assert run(chip, body, before=before) == [5] * 32
