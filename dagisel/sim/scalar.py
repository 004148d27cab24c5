"""Scalar integer instructions. Scalar floats share their meaning with the vector ones."""

import operator
from collections.abc import Callable
from typing import Any, Final

from dagisel.isa.inst import EXEC, SCC, Inst, register
from dagisel.isa.table import EXEC_OUT, SCC_IN, SCC_OUT, TIED
from dagisel.sim.lanes import WORD, sign_extend, whole_quads
from dagisel.sim.operands import ReadScalar, scalar_reader, scalar_writer
from dagisel.sim.step import Execute
from dagisel.sim.wave import Registers

_LOGIC: Final[dict[str, Callable[[int, int], int]]] = {
    "and": operator.and_, "or": operator.or_, "xor": operator.xor,
    "nand": lambda a, b: ~(a & b), "nor": lambda a, b: ~(a | b), "xnor": lambda a, b: ~(a ^ b),
    "and_not0": lambda a, b: ~a & b, "or_not0": lambda a, b: ~a | b,
    "and_not1": lambda a, b: a & ~b, "or_not1": lambda a, b: a | ~b,
}  # fmt: skip
_RELATIONS: Final = {
    "eq": operator.eq, "lg": operator.ne, "gt": operator.gt, "ge": operator.ge, "lt": operator.lt, "le": operator.le,
}  # fmt: skip


def _carrying(total: int) -> tuple[int, bool]:
    return total, not 0 <= total <= WORD


def _overflowing(total: int) -> tuple[int, bool]:
    return total, not -(1 << 31) <= total < 1 << 31


def _leading_zeros(value: int, width: int) -> int:
    return width - value.bit_length() if value else -1


def _extract(value: int, control: int, width: int, signed: bool) -> int:
    count = min(control >> 16 & 127, width)
    field = value >> (control & width - 1) & (1 << count) - 1
    return int(sign_extend(field, count)) if signed and count else field


def _for_width(w: int) -> dict[str, Callable[..., Any]]:
    """The instructions that come in 32 and 64 bits."""
    top = w - 1
    table: dict[str, Callable[..., Any]] = {
        f"s_mov_b{w}": lambda a: a,
        f"s_cmov_b{w}": lambda a, old, scc: a if scc else old,
        f"s_cselect_b{w}": lambda a, b, scc: a if scc else b,
        f"s_not_b{w}": operator.invert,
        f"s_brev_b{w}": lambda a: int(f"{a:0{w}b}"[::-1], 2),
        f"s_ctz_i32_b{w}": lambda a: (a & -a).bit_length() - 1,
        f"s_clz_i32_u{w}": lambda a: _leading_zeros(a, w),
        "s_cls_i32" if w == 32 else "s_cls_i32_i64": lambda a: _leading_zeros(~a if a < 0 else a, w),
        f"s_bitset0_b{w}": lambda bit, old: old & ~(1 << (bit & top)),
        f"s_bitset1_b{w}": lambda bit, old: old | 1 << (bit & top),
        f"s_bitcmp0_b{w}": lambda a, bit: not a >> (bit & top) & 1,
        f"s_bitcmp1_b{w}": lambda a, bit: a >> (bit & top) & 1,
        f"s_bcnt0_i32_b{w}": lambda a: w - a.bit_count(),
        f"s_bcnt1_i32_b{w}": int.bit_count,
        f"s_quadmask_b{w}": lambda a: sum(1 << quad for quad in range(w // 4) if a >> 4 * quad & 15),
        f"s_wqm_b{w}": whole_quads,
        f"s_lshl_b{w}": lambda a, n: a << (n & top),
        f"s_lshr_b{w}": lambda a, n: a >> (n & top),
        f"s_ashr_i{w}": lambda a, n: a >> (n & top),
        f"s_bfe_u{w}": lambda a, control: _extract(a, control, w, False),
        f"s_bfe_i{w}": lambda a, control: _extract(a, control, w, True),
        f"s_bfm_b{w}": lambda count, shift: (1 << (count & top)) - 1 << (shift & top),
    }
    table |= {f"s_{name}_b{w}": function for name, function in _LOGIC.items()}
    for name, relation in _RELATIONS.items():
        table |= {f"s_{cmp}_{name}_{kind}{w}": relation for cmp in ("cmp", "cmpk") for kind in "iu"}
    return table


# Arguments: the sources, a SOPK immediate, a tied result's old value, SCC. They are signed if the name ends in iN.
# SCC, where it is written, says whether the result is not zero.
_PLAIN: Final[dict[str, Callable[..., Any]]] = _for_width(32) | _for_width(64) | {
    "s_sext_i32_i8": lambda a: sign_extend(a, 8),
    "s_sext_i32_i16": lambda a: sign_extend(a, 16),
    "s_bitreplicate_b64_b32": lambda a: sum(3 << 2 * bit for bit in range(32) if a >> bit & 1),
    "s_abs_i32": abs,
    "s_absdiff_i32": lambda a, b: abs(sign_extend(a - b, 32)),
    "s_mul_i32": operator.mul,
    "s_mul_hi_u32": lambda a, b: a * b >> 32,
    "s_mul_hi_i32": lambda a, b: a * b >> 32,
    "s_pack_ll_b32_b16": lambda a, b: a & 0xFFFF | b << 16,
    "s_pack_lh_b32_b16": lambda a, b: a & 0xFFFF | b & 0xFFFF0000,
    "s_pack_hh_b32_b16": lambda a, b: a >> 16 | b & 0xFFFF0000,
    "s_pack_hl_b32_b16": lambda a, b: a >> 16 | b << 16,
    "s_add_nc_u64": operator.add,
    "s_sub_nc_u64": operator.sub,
    "s_mul_u64": operator.mul,
    "s_movk_i32": lambda k: k,
    "s_cmovk_i32": lambda k, old, scc: k if scc else old,
    "s_mulk_i32": operator.mul,
}  # fmt: skip
# These return the result and SCC.
_WITH_SCC: Final[dict[str, Callable[..., tuple[int, bool]]]] = {
    "s_add_u32": lambda a, b: _carrying(a + b),
    "s_sub_u32": lambda a, b: _carrying(a - b),
    "s_addc_u32": lambda a, b, carry: _carrying(a + b + carry),
    "s_subb_u32": lambda a, b, borrow: _carrying(a - b - borrow),
    "s_add_i32": lambda a, b: _overflowing(a + b),
    "s_sub_i32": lambda a, b: _overflowing(a - b),
    "s_addk_i32": lambda k, old: _overflowing(old + k),
    "s_lshl1_add_u32": lambda a, b: _carrying((a << 1) + b),
    "s_lshl2_add_u32": lambda a, b: _carrying((a << 2) + b),
    "s_lshl3_add_u32": lambda a, b: _carrying((a << 3) + b),
    "s_lshl4_add_u32": lambda a, b: _carrying((a << 4) + b),
    "s_min_i32": lambda a, b: (min(a, b), a < b),
    "s_min_u32": lambda a, b: (min(a, b), a < b),
    "s_max_i32": lambda a, b: (max(a, b), a >= b),
    "s_max_u32": lambda a, b: (max(a, b), a >= b),
}


def compile_scalar(inst: Inst) -> Execute | None:
    """None if this is not a scalar integer instruction."""
    op = inst.op
    if op.effects & EXEC_OUT:
        return _compile_exec_update(inst)
    function = _PLAIN.get(op.name) or _WITH_SCC.get(op.name)
    if function is None:
        return None
    compute = apply(function, _arguments(inst))
    if not inst.defs:

        def compare(r: Registers) -> None:
            r.s[SCC] = int(compute(r))

        return compare
    write = scalar_writer(inst.defs[0])
    mask = (1 << 32 * inst.defs[0].size) - 1

    def with_own_scc(r: Registers) -> None:
        value, scc = compute(r)
        write(r, value)
        r.s[SCC] = int(scc)

    def with_nonzero_scc(r: Registers) -> None:
        value = compute(r)
        write(r, value)
        r.s[SCC] = 1 if value & mask else 0

    if op.effects & SCC_OUT:
        return with_own_scc if op.name in _WITH_SCC else with_nonzero_scc
    return lambda r: write(r, compute(r))


def apply(function: Callable[..., Any], readers: list[Callable[[Registers], Any]]) -> Callable[[Registers], Any]:
    """A closure that calls a function on what the readers read. Spelling out the short cases halves its cost."""
    match readers:
        case [a]:
            return lambda r: function(a(r))
        case [a, b]:
            return lambda r: function(a(r), b(r))
        case [a, b, c]:
            return lambda r: function(a(r), b(r), c(r))
    return lambda r: function(*[read(r) for read in readers])


def _arguments(inst: Inst) -> list[ReadScalar]:
    op = inst.op
    signed = op.name.rpartition("_")[2][0] == "i"
    operands = inst.uses + inst.defs[:1] if op.effects & TIED else inst.uses
    readers = [scalar_reader(operand, signed=signed) for operand in operands]
    if signed:
        readers = [_as_signed(read, 32 * operand.size) for read, operand in zip(readers, operands, strict=True)]
    if op.format == "SOPK":
        immediate = sign_extend(inst.fields["simm16"], 16) if signed else inst.fields["simm16"] & 0xFFFF
        readers.insert(len(inst.uses), lambda r: immediate)
    if op.effects & SCC_IN:
        readers.append(scalar_reader(register(SCC)))
    return readers


def _as_signed(read: ReadScalar, width: int) -> ReadScalar:
    sign = 1 << width - 1
    return lambda r: (read(r) ^ sign) - sign


def _compile_exec_update(inst: Inst) -> Execute:
    """s_*_saveexec keeps the old EXEC in its result, and s_*_wrexec the new one."""
    logic, kind, _ = inst.op.name[2:].rsplit("_", 2)
    function, saves_old = _LOGIC[logic], kind == "saveexec"
    exec = register(EXEC, inst.defs[0].size)
    read, read_exec = scalar_reader(inst.uses[0]), scalar_reader(exec)
    write, write_exec = scalar_writer(inst.defs[0]), scalar_writer(exec)

    def execute(r: Registers) -> None:
        old = read_exec(r)
        new = function(read(r), old)
        write(r, old if saves_old else new)
        write_exec(r, new)
        r.s[SCC] = 1 if read_exec(r) else 0

    return execute
