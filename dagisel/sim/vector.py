"""Vector ALU instructions, and scalar floats: wraps an instruction's meaning in its modifiers and the float mode."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Final, TypeAlias

import numpy as np

from dagisel.isa.constants import inline_constant
from dagisel.isa.formats import RESULT_HALF, is_mix
from dagisel.isa.inst import CONSTANT, EXEC, LITERAL, SCC, VCC, VGPR, Inst, Operand, register
from dagisel.isa.table import EXEC_OUT, FLOAT_DOT, SWAPS, TIED, VCC_IN
from dagisel.sim import floats
from dagisel.sim.fault import Fault
from dagisel.sim.float_ops import float_function, without_overflow
from dagisel.sim.integer_ops import integer_function, sliding_differences
from dagisel.sim.lanes import FLOAT, SIGNED, UNSIGNED, WORD, Lanes, fields_of, lanes_of, mask_of, pack
from dagisel.sim.operands import Read, Write, bits_reader, bits_writer, scalar_reader, scalar_writer, width_of
from dagisel.sim.scalar import apply
from dagisel.sim.step import Context, Execute
from dagisel.sim.wave import Registers

Finish: TypeAlias = Callable[[Lanes], Lanes]

_FLOAT_TYPES: Final = ("f16", "f32", "f64")
_TOWARD_ZERO: Final = 3
_OUTPUT_FACTORS: Final = (1, 2, 4, 0.5)
# Other spellings of an operation, in the order in which they are replaced.
_SYNONYMS: Final = (
    ("cmpx", "cmp"), ("fmac", "fma"), ("fmaak", "fma"), ("fmamk", "fma"), ("dot2acc", "dot2"),
    ("pk_add_i", "pk_add_nc_i"), ("pk_add_u", "pk_add_nc_u"), ("pk_sub", "pk_sub_nc"),
)  # fmt: skip


@cache
def _operation(name: str) -> str:
    """The name under which the tables of meanings know an instruction."""
    for spelling, plain in _SYNONYMS:
        name = name.replace(spelling, plain)
    return name[2:].removeprefix("dual_").removeprefix("s_").removeprefix("pk_")


@dataclass(slots=True)
class _Source:
    operand: Operand
    type: str  # empty for a lane mask
    high_half: bool = False
    abs: bool = False
    neg: bool = False


def compile_vector(inst: Inst, context: Context) -> Execute:
    op = inst.op
    if op.effects & SWAPS:
        return _compile_swap(inst)
    if op.name == "v_mqsad_u32_u8":
        return _compile_wide_differences(inst, context)
    compute, write = _compile_halves(inst, context)
    if inst.partner is None:
        return lambda r: write(r, compute(r))
    compute_partner, write_partner = _compile_halves(inst.partner, context)

    def execute_pair(r: Registers) -> None:
        first, second = compute(r), compute_partner(r)
        write(r, first)
        write_partner(r, second)

    return execute_pair


def _compile_halves(inst: Inst, context: Context) -> tuple[Read, Write]:
    """The reading half of an instruction, and the writing half."""
    op = inst.op
    if op.name.startswith("v_pk_"):
        return _compile_packed(inst, context), bits_writer(inst.defs[0], 32)
    if is_mix(op):
        return _compile_mixed(inst, context)
    if op.format == "VINTERP":
        return _compile_interpolation(inst, context)
    if op.format == "VOP3P" and op.name.endswith(("u4", "u8")):
        return _compile_integer_dot(inst, context), bits_writer(inst.defs[0], 32)
    if op.name.startswith("v_cvt_sr_"):
        return _compile_byte_insertion(inst, context), bits_writer(inst.defs[0], 32)
    sources = _sources(inst, context)
    name = _operation(op.name)
    if not op.results or op.results[0].is_mask:
        return _compile_operation(name, sources, "", inst, context), _mask_writer(inst, context)
    type = op.results[0].type
    compute = _compile_operation(name, sources, type, inst, context)
    write = bits_writer(inst.defs[0], width_of(type), bool(inst.fields.get("op_sel", 0) >> RESULT_HALF & 1))
    if len(op.results) == 1:
        return compute, write
    write_mask = _mask_writer(inst, context)

    def write_both(r: Registers, results: Any) -> None:
        write(r, results[0])
        write_mask(r, results[1])

    return compute, write_both


def _sources(inst: Inst, context: Context) -> list[_Source]:
    op, fields = inst.op, inst.fields
    op_sel, abs, neg = fields.get("op_sel", 0), fields.get("abs", 0), fields.get("neg", 0)
    if op.name.startswith("v_dot4_f32"):  # the addend has no high half, so that half's neg bit serves as abs
        abs = fields.get("neg_hi", 0) & 4
    sources = [
        _Source(operand, slot.type, bool(op_sel >> i & 1), bool(abs >> i & 1), bool(neg >> i & 1))
        for i, (operand, slot) in enumerate(zip(inst.uses, op.sources, strict=True))
    ]
    if op.effects & TIED:
        sources.append(_Source(inst.defs[0], op.results[0].type, bool(op_sel >> RESULT_HALF & 1)))
    if op.effects & VCC_IN:
        sources.append(_Source(register(VCC, context.wave_size // 32), ""))
    return sources


def _mask_writer(inst: Inst, context: Context) -> Write:
    """For a compare's result or a carry. Inactive lanes get 0."""
    if inst.op.format == "SOPC":

        def write_scc(r: Registers, value: Lanes) -> None:
            r.s[SCC] = int(value[0])

        return write_scc
    write = scalar_writer(register(EXEC, context.wave_size // 32) if inst.op.effects & EXEC_OUT else inst.defs[-1])
    return lambda r, value: write(r, mask_of(value) & r.exec)


def _compile_operation(name: str, sources: list[_Source], result: str, inst: Inst, context: Context) -> Read:
    """Gives the bits of a result of this type, or booleans if there is no type; with a flag if the row has one."""
    width = width_of(result) if result else 0
    rounding = context.rounding(64 if name == "cvt_f32_f64" else width)  # the field that llc sets for it
    function = float_function(name, context.ieee, rounding, width) or integer_function(name)
    if function is None:
        raise Fault("the simulator does not know this instruction")
    if context.clamps_overflow and not name.startswith("cndmask"):
        function = without_overflow(function, name, result)
    signed = name.rpartition("_")[2][0] == "i"
    # A select moves bits, though it takes float modifiers. A class test sees denormals in any mode.
    raw, flushes = name.startswith("cndmask"), not name.startswith("cmp_class")
    readers = [_reader(source, context, signed, raw, flushes) for source in sources]
    if inst.op.format == "VOP3P" and name.startswith("dot2"):
        readers[:2] = [_swizzled_pair(inst, index, context) for index in range(2)]
    elif inst.op.format == "VOP3" and inst.op.effects & FLOAT_DOT:
        readers[:2] = [_repeated_if_inline(sources[index], context) or readers[index] for index in range(2)]
    elif name in ("cvt_f32_fp8", "cvt_f32_bf8"):
        op_sel, read_word = inst.fields.get("op_sel", 0), readers[0]
        readers[0] = lambda r: read_word(r) >> 8 * (op_sel >> 1 & 1 | op_sel << 1 & 2)
    clamp = bool(inst.fields.get("clamp"))
    if not result:
        return apply(function, readers)
    if result in _FLOAT_TYPES:
        finish = _float_finish(width, clamp, inst.fields.get("omod", 0), context)
    elif (
        clamp
        and name.startswith(("add", "sub", "mul", "mad", "sad", "msad"))
        and not name.startswith(("mul_lo", "mul_hi"))
    ):
        function, finish = _saturating(function, width, signed)
    else:
        unsigned = UNSIGNED[width]
        finish = lambda value: value.astype(unsigned, copy=False)  # noqa: E731
    compute = apply(function, readers)
    if len(inst.op.results) == 1:
        return lambda r: finish(compute(r))

    def with_flag(r: Registers) -> Any:
        value, flag = compute(r)
        return finish(value), flag

    return with_flag


def _reader(source: _Source, context: Context, signed: bool = False, raw: bool = False, flushes: bool = True) -> Read:
    count = context.wave_size
    if not source.type:
        read_mask = scalar_reader(source.operand)
        return lambda r: lanes_of(read_mask(r), count)
    width = width_of(source.type)
    read = bits_reader(source.operand, source.type, count, source.high_half, signed)
    if source.abs or source.neg:
        sign = 1 << width - 1
        read = _with_bits_changed(read, sign - 1 if source.abs else 2 * sign - 1, sign * source.neg)
    is_float = source.type in _FLOAT_TYPES and not raw
    if not is_float and not signed:
        return read
    type = np.dtype(FLOAT[width] if is_float else SIGNED[width])
    if is_float and flushes and context.flushes_inputs(width):
        return lambda r: floats.flush(read(r).view(type))
    return lambda r: read(r).view(type)


def _with_bits_changed(read: Read, kept: int, flipped: int) -> Read:
    return lambda r: read(r) & kept ^ flipped


@cache
def _float_finish(width: int, clamp: bool, omod: int, context: Context) -> Finish:
    type, unsigned = np.dtype(FLOAT[width]), np.dtype(UNSIGNED[width])
    flushes = context.flushes_results(width)
    # The hardware ignores an output factor in IEEE mode, and where denormal results are kept.
    factor = _OUTPUT_FACTORS[omod] if flushes and not context.ieee else 1
    if not clamp and not flushes:
        return lambda value: value.astype(type, copy=False).view(unsigned)

    def finish(value: Lanes) -> Any:
        value = value.astype(type, copy=False)
        if factor != 1:
            value = floats.flush(value * factor) + 0
        if clamp:
            clamped = np.where(value > 0, np.minimum(value, 1), 0)
            value = clamped if context.clamps_nan else np.where(value != value, value, clamped)
        return (floats.flush(value) if flushes else value).view(unsigned)

    return finish


def _saturating(function: Callable[..., Any], width: int, signed: bool) -> tuple[Callable[..., Any], Finish]:
    limits = np.iinfo((SIGNED if signed else UNSIGNED)[width])

    def exact(*sources: Lanes) -> Any:
        return function(*[source.astype(np.int64) for source in sources])

    def exact_mad64(a: Lanes, b: Lanes, c: Lanes) -> Any:
        return a.astype(object) * b.astype(object) + c.astype(object), function(a, b, c)[1]

    def finish(value: Lanes) -> Any:
        clipped: Lanes = np.minimum(np.maximum(value, limits.min), limits.max)
        return clipped.astype(limits.dtype).view(UNSIGNED[width])

    return exact_mad64 if width == 64 else exact, finish


def _half_source(inst: Inst, index: int, high: bool) -> _Source:
    """What one half of a packed instruction reads of a source."""
    operand = (inst.uses + inst.defs)[index]
    select = inst.fields.get("op_sel_hi", 7) if high else inst.fields.get("op_sel", 0)
    if inst.op.format == "VOP2" and operand.bank == CONSTANT and operand.code != LITERAL:
        select = 0  # with no op_sel to do it, an inline constant is repeated in both halves
    negate = inst.fields.get("neg_hi" if high else "neg", 0)
    return _Source(operand, inst.op.sources[0].type[1:], bool(select >> index & 1), neg=bool(negate >> index & 1))


def _compile_packed(inst: Inst, context: Context) -> Read:
    count = len(inst.uses) + bool(inst.op.effects & TIED)
    name, type = _operation(inst.op.name), inst.op.results[0].type[1:]
    low, high = (
        _compile_operation(name, [_half_source(inst, index, high) for index in range(count)], type, inst, context)
        for high in (False, True)
    )
    return lambda r: pack(low(r), high(r))


def _swizzled_pair(inst: Inst, index: int, context: Context) -> Read:
    low, high = (_reader(_half_source(inst, index, high), context, raw=True) for high in (False, True))
    return lambda r: pack(low(r), high(r))


def _repeated_if_inline(source: _Source, context: Context) -> Read | None:
    if source.operand.bank != CONSTANT or source.operand.code == LITERAL:
        return None
    half = _reader(replace(source, type=source.type[1:], high_half=False), context, raw=True)
    return lambda r: pack(half(r), half(r))


def _compile_mixed(inst: Inst, context: Context) -> tuple[Read, Write]:
    readers = []
    for index, operand in enumerate(inst.uses):
        is_half, high, abs, neg = (
            bool(inst.fields.get(name, 0) >> index & 1) for name in ("op_sel_hi", "op_sel", "neg_hi", "neg")
        )
        type = "f16" if is_half else "f32"
        readers.append(_reader(_Source(inline_constant(operand.code, type) or operand, type, high, abs, neg), context))
    width = 32 if inst.op.name.endswith("f32") else 16
    compute = _mixed_fma(readers, width, context.rounding(width), inst, context)
    return compute, bits_writer(inst.defs[0], width, "mixhi" in inst.op.name)


def _compile_interpolation(inst: Inst, context: Context) -> tuple[Read, Write]:
    """Lanes 0, 1 and 2 of each quad hold P0, P10 and P20, and are read whether they are on or not."""
    slope, coordinate, addend = (_reader(source, context) for source in _sources(inst, context))
    quad, width = np.arange(context.wave_size) & -4, width_of(inst.op.results[0].type)
    readers = [lambda r: slope(r)[quad + 2], coordinate, addend]
    if "p10" in inst.op.name:
        readers = [lambda r: slope(r)[quad + 1], coordinate, lambda r: addend(r)[quad]]
    rounding = _TOWARD_ZERO if "rtz" in inst.op.name else context.rounding(width)
    write = bits_writer(inst.defs[0], width, bool(inst.fields.get("op_sel", 0) >> RESULT_HALF & 1))
    return _mixed_fma(readers, width, rounding, inst, context), write


def _mixed_fma(readers: list[Read], width: int, rounding: int, inst: Inst, context: Context) -> Read:
    fma = (lambda a, b, c: floats.rounded_fma(a, b, c, 0, width, rounding)) if rounding else floats.fma_unrounded
    compute = apply(without_overflow(fma, "fma", f"f{width}") if context.clamps_overflow else fma, readers)
    finish = _float_finish(width, bool(inst.fields.get("clamp")), 0, context)
    return lambda r: finish(compute(r))


def _compile_integer_dot(inst: Inst, context: Context) -> Read:
    """In the iu forms a source's neg bit says that it is signed."""
    signed = "_iu" in inst.op.name
    width, signs = int(inst.op.name[-1]), inst.fields.get("neg", 0) if signed else 0
    a, b, c = (_reader(_Source(x, "b32"), context, signed and i == 2) for i, x in enumerate(inst.uses))
    saturate = _saturating(sum, 32, signed)[1] if inst.fields.get("clamp") else None

    def compute(r: Registers) -> Lanes:
        products = fields_of(a(r), width, bool(signs & 1)) * fields_of(b(r), width, bool(signs & 2))
        total: Lanes = products.sum(axis=1) + c(r)
        return saturate(total) if saturate else total.astype(np.uint32)

    return compute


def _compile_byte_insertion(inst: Inst, context: Context) -> Read:
    """The top two bits of op_sel pick the byte that takes the result."""
    convert = _compile_operation(_operation(inst.op.name), _sources(inst, context)[:2], "b32", inst, context)
    shift, index = 8 * (inst.fields.get("op_sel", 0) >> 2), inst.defs[0].code - VGPR
    return lambda r: r.v[index] & (WORD ^ 0xFF << shift) | convert(r) << shift


def _compile_swap(inst: Inst) -> Execute:
    type, op_sel = inst.op.results[0].type, inst.fields.get("op_sel", 0)
    places = ((inst.defs[0], bool(op_sel >> RESULT_HALF & 1)), (inst.uses[0], bool(op_sel & 1)))
    read_a, read_b = (bits_reader(operand, type, 1, high) for operand, high in places)
    write_a, write_b = (bits_writer(operand, width_of(type), high) for operand, high in places)

    def execute(r: Registers) -> None:
        a, b = read_a(r), read_b(r)
        write_a(r, b)
        write_b(r, a)

    return execute


def _compile_wide_differences(inst: Inst, context: Context) -> Execute:
    window, reference = (_reader(source, context) for source in _sources(inst, context)[:2])
    first, totals = inst.defs[0].code - VGPR, inst.uses[2].code - VGPR
    largest = WORD if inst.fields.get("clamp") else 2 * WORD

    def execute(r: Registers) -> None:
        sums = [part + r.v[totals + i] for i, part in enumerate(sliding_differences(window(r), reference(r), True))]
        for index, total in enumerate(sums, first):
            r.write(index, np.minimum(total, largest).astype(np.uint32))

    return execute
