"""WMMA and its sparse form: D = A * B + C on 16x16 tiles that are spread over the wave.

Lanes come in groups of 16. A lane holds part of a row of A and part of a column of B, C and D. On gfx11 every group
holds all of A and B; on gfx12 the groups share out K. Products are summed in f64 and rounded once.
"""

import numpy as np

from dagisel.isa.inst import VGPR, Inst, Operand
from dagisel.sim import floats
from dagisel.sim.fault import Fault
from dagisel.sim.lanes import Lanes, fields_of
from dagisel.sim.step import Context, Execute
from dagisel.sim.wave import Registers


def _words(r: Registers, operand: Operand) -> Lanes:
    """A row for each lane."""
    return np.stack(r.v[operand.code - VGPR : operand.code - VGPR + operand.size], axis=1)


def _elements(words: Lanes, type: str, signed: bool = True) -> Lanes:
    """The numbers in each row of words, as doubles, which hold all of them and their sums of products."""
    if type in ("iu4", "iu8", "i32"):
        return floats.wide(fields_of(words, int(type.lstrip("iu")), signed).reshape(len(words), -1))
    if type in ("fp8", "bf8"):
        return floats.wide(floats.byte_floats(type)[words.view(np.uint8)])
    if type == "bf16":
        return floats.wide(floats.from_bfloat(words.view(np.uint16)))
    return floats.wide(words.view(np.float16 if type == "f16" else np.float32))


def _expand(sparse: Lanes, indices: Lanes) -> Lanes:
    """Each pair of elements goes to the two places among four that its indices give."""
    lanes, count = sparse.shape
    dense = np.zeros((lanes, 2 * count))
    np.add.at(dense, (np.arange(lanes)[:, None], np.arange(count) // 2 * 4 + indices), sparse)
    return dense


def _rows_of_result(groups: int, repeated: bool) -> Lanes:
    """The row of D, by group of lanes and element."""
    group, element = np.arange(groups)[:, None], np.arange(16 // groups)
    rows: Lanes = element * groups + group if repeated else 8 * (group & 1) + 4 * (group >> 1) + element
    return rows


def compile_matrix(inst: Inst, context: Context) -> Execute:
    _, kind, result, shape, *types = inst.op.name.split("_")
    depth, sparse, integer = int(shape.rpartition("x")[2]), kind == "swmmac", result == "i32"
    neg, neg_hi, op_sel = (inst.fields.get(name, 0) for name in ("neg", "neg_hi", "op_sel"))
    groups, repeated = context.wave_size // 16, context.isa.chip.generation == 11
    rows, group = _rows_of_result(groups, repeated), np.arange(groups)[:, None]
    one_half = repeated and result in ("f16", "bf16")  # each word of C and D holds one value
    half = op_sel >> 2 & 1
    target = inst.defs[0]
    addend = target if sparse else inst.uses[2]
    if any(operand.code < VGPR for operand in inst.uses[: 3 if sparse else 2]) or addend.code < 128:
        raise Fault("a matrix must be in VGPRs")

    def factor(r: Registers, index: int) -> Lanes:
        """By group, then row of A or column of B, then k."""
        words, type = _words(r, inst.uses[index]), types[-index]
        if type.endswith("f16"):
            words = words ^ np.uint32((neg >> index & 1) << 15 | (neg_hi >> index & 1) << 31)
        values = _elements(words, type, bool(neg >> index & 1))
        if sparse and index == 0:
            count = values.shape[1]
            first = op_sel % (16 // count) * count
            values = _expand(values, fields_of(r.v[inst.uses[2].code - VGPR], 2)[:, first : first + count])
        values = values.reshape(groups, 16, -1)
        return values if repeated else np.concatenate(list(values), axis=1)[None, :, :depth]

    def accumulator(r: Registers) -> Lanes:
        if addend.code < VGPR:
            return _elements(np.full((1, 1), addend.value, np.uint32), result)[:, :1]
        values = _elements(_words(r, addend), result)
        return values[:, half::2] if one_half else values

    def execute(r: Registers) -> None:
        product = factor(r, 0) @ factor(r, 1).transpose(0, 2, 1)
        c = accumulator(r)
        if not integer and not sparse:
            c = (np.abs(c) if neg_hi & 4 else c) * (-1 if neg & 4 else 1)
        total = np.ascontiguousarray(product[group * repeated, rows].transpose(0, 2, 1)).reshape(r.size, -1) + c
        if integer:
            bits = (np.clip(total, -(2**31), 2**31 - 1) if inst.fields.get("clamp") else total).astype(np.int64)
            bits = bits.astype(np.uint32)
        else:
            bits = floats.to_bfloat(total) if result == "bf16" else total.astype(f"f{int(result[1:]) // 8}")
        if one_half:
            halves = _words(r, target).view(np.uint16)
            halves[:, half::2] = floats.bits(bits)
            bits = halves
        r.v[target.code - VGPR : target.code - VGPR + target.size] = bits.view(np.uint32).T

    return execute
