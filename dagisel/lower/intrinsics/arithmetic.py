"""Arithmetic intrinsics that are more than one operation of the DAG."""

from typing import Final

from dagisel.dag.graph import Dag
from dagisel.dag.node import Node
from dagisel.ir import types
from dagisel.ir.intrinsics import find, intrinsic_of
from dagisel.ir.model import REASSOC, Value
from dagisel.ir.types import F16, F32, I1, I32, VECTOR
from dagisel.legalize import parts
from dagisel.legalize.integers import resized
from dagisel.lower.context import Context, Lowering, vector_level
from dagisel.lower.intrinsics.mode import rounding_to_nearest

_REDUCTIONS: Final = {"fmax": "maxnum", "fmin": "minnum", "fmaximum": "maximum", "fminimum": "minimum"}
_CONSTRAINED: Final = ("fadd", "fsub", "fmul", "fdiv", "fpext", "fptrunc", "fptosi", "fptoui", "sitofp", "uitofp")
_DEFAULT_ROUNDING: Final = ('!"round.tonearest"', '!"round.dynamic"')
_DIRECTED_ROUNDING: Final = ('!"round.upward"', '!"round.downward"', '!"round.towardzero"')


def first_operand(context: Context, call: Value, args: list[Node]) -> Node:
    return args[0]


def opaque_copy(context: Context, call: Value, args: list[Node]) -> Node:
    dag = context.dag
    return parts.from_bits(dag, args[0].type, [dag.plain("freeze", I32, (w,)) for w in parts.to_dwords(dag, args[0])])


def one(context: Context, call: Value, args: list[Node]) -> Node:
    return context.dag.constant(call.type, 1)


def unknown_size(context: Context, call: Value, args: list[Node]) -> Node:
    return context.dag.constant(call.type, 0 if args[1].bits else -1)


def without_last_operand(context: Context, call: Value, args: list[Node]) -> Node:
    return context.dag.node(intrinsic_of(call).name, call.type, tuple(args[:-1]))


def count_zeros(context: Context, call: Value, args: list[Node]) -> Node:
    dag, type = context.dag, call.type
    node = dag.node(intrinsic_of(call).name + (".nonzero" if args[1].bits else ""), type, (args[0],))
    return dag.bounded(node, 63) if type is I32 and args[1].bits else node


def with_overflow(context: Context, call: Value, args: list[Node]) -> Node:
    dag, name = context.dag, call.text[:4]
    value = dag.node(name[1:], call.type.members[0], tuple(args))
    return parts.composite(dag, call.type, [value, dag.node(name + ".overflow", call.type.members[1], tuple(args))])


def mask_pointer(context: Context, call: Value, args: list[Node]) -> Node:
    dag = context.dag
    if args[0].type is args[1].type:
        return dag.node("and", args[0].type, tuple(args))
    if args[0].type.kind == VECTOR or args[1].type.bits % 32:
        raise context.unsupported(f"llvm.{call.text} is not supported")
    dwords = parts.to_dwords(dag, args[0])
    for at, mask in enumerate(parts.to_dwords(dag, args[1])):
        dwords[at] = dag.binary("and", dwords[at], mask)
    return parts.from_bits(dag, args[0].type, dwords)


def _with_exponent(context: Context, name: str, call: Value, args: list[Node]) -> Node:
    dag, exponent = context.dag, args[1]
    bits = exponent.type.scalar.bits
    for op, limit in (("smin", 1 << 30), ("smax", -1 << 30)) if bits > 32 else ():
        bound = dag.constant(exponent.type.scalar, limit)
        exponent = dag.node(op, exponent.type, (exponent, bound))
    if bits != 32:
        exponent = dag.node("sext" if bits < 32 else "trunc", types.shaped_like(exponent.type, I32), (exponent,))
    return dag.node(name, call.type, (args[0], exponent), call.flags)


def with_i32_exponent(context: Context, call: Value, args: list[Node]) -> Node:
    return _with_exponent(context, intrinsic_of(call).name, call, args)


def frexp(context: Context, call: Value, args: list[Node]) -> Node:
    dag = context.dag
    mantissa_type, exponent_type = call.type.members
    exponent = dag.node("frexp.exponent", types.shaped_like(exponent_type, I32), (args[0],))
    if exponent_type.scalar is not I32:
        exponent = dag.node("trunc" if exponent_type.scalar.bits < 32 else "sext", exponent_type, (exponent,))
    return parts.composite(dag, call.type, [dag.node("frexp.mantissa", mantissa_type, (args[0],)), exponent])


def round_toward(context: Context, call: Value, args: list[Node]) -> Node:
    mode = call.args[1].text.strip('!"').removeprefix("round.")
    dag, type = context.dag, call.type
    if mode == "towardzero" and type.scalar is F16 and args[0].type.scalar is F32:
        return dag.node("fptrunc.towardzero", type, (args[0],))
    if mode == "tonearest":
        return rounding_to_nearest(context, lambda: dag.node("fptrunc", type, (args[0],)))
    if mode not in ("upward", "downward", "towardzero"):
        return dag.node(f"fptrunc.{mode}", type, (args[0],))
    if type.kind != VECTOR:
        return _narrow_toward(dag, mode, type, args[0])
    return parts.composite(dag, type, [_narrow_toward(dag, mode, type.element, x) for x in parts.members(dag, args[0])])


def _narrow_toward(dag: Dag, mode: str, type: types.Type, exact: Node) -> Node:
    """The nearest value, or its neighbour if the nearest lies on the wrong side."""
    nearest = dag.node("fptrunc", type, (exact,))
    back = dag.node("fpext", exact.type, (nearest,))
    if mode == "towardzero":
        is_wrong = dag.binary("fogt", dag.node("fabs", exact.type, (back,)), dag.node("fabs", exact.type, (exact,)))
        step = dag.i32(-1)
    else:
        is_wrong = dag.binary("folt" if mode == "upward" else "fogt", back, exact)
        step = dag.select(dag.binary("fogt" if mode == "upward" else "folt", exact, 0), dag.i32(1), dag.i32(-1))
    return dag.view(type, dag.binary("add", dag.view(I32, nearest), dag.select(is_wrong, step, dag.i32(0))))


def from_half_bits(context: Context, call: Value, args: list[Node]) -> Node:
    half = parts.bitcast(context.dag, F16, args[0])
    return half if call.type is F16 else context.dag.node("fpext", call.type, (half,))


def to_half_bits(context: Context, call: Value, args: list[Node]) -> Node:
    half = args[0] if args[0].type is F16 else context.dag.node("fptrunc", F16, (args[0],))
    return parts.bitcast(context.dag, call.type, half)


def constrained(context: Context, call: Value, args: list[Node]) -> Node:
    """The plain operations, since those too keep their side of a write of MODE. A rounding mode is only a promise."""
    name = call.text.split(".")[2]
    modes = [arg.text for arg in call.args if arg.op == "metadata"]
    operands = args[: len(args) - len(modes)]
    row = find(name)
    possible = _DEFAULT_ROUNDING + (_DIRECTED_ROUNDING if "dynamic_rounding" in context.subtarget.features else ())
    if any(mode.startswith('!"round.') and mode not in possible for mode in modes):
        raise context.unsupported(f"llvm.{call.text} names a rounding mode that nothing has set")
    if name in ("ldexp", "powi"):
        return _with_exponent(context, name, call, operands)
    if name in ("fcmp", "fcmps"):
        name = "f" + modes[0].strip('!"')
    elif name not in _CONSTRAINED:
        if row is None or row.becomes[0] == "@":
            raise context.unsupported(f"the intrinsic llvm.{call.text} is not supported")
        name = row.becomes
    return context.dag.node(name, call.type, tuple(operands))


def reduce(context: Context, call: Value, args: list[Node]) -> Node:
    dag, name = context.dag, call.text.split(".")[2]
    op, type = _REDUCTIONS.get(name, name), call.type
    terms = args[:-1] + parts.members(dag, args[-1])
    in_order = len(args) == 2 and not call.flags & REASSOC
    while len(terms) > 1:
        combined = dag.node(op, type, (terms[0], terms[1]), call.flags)
        terms = [combined, *terms[2:]] if in_order else [*terms[2:], combined]
    return terms[0]


def extract_subvector(context: Context, call: Value, args: list[Node]) -> Node:
    dag, start = context.dag, args[1].bits
    return parts.composite(dag, call.type.plain, parts.members(dag, args[0])[start : start + call.type.count])


def insert_subvector(context: Context, call: Value, args: list[Node]) -> Node:
    dag, start = context.dag, args[2].bits
    members = parts.members(dag, args[0])
    members[start : start + args[1].type.count] = parts.members(dag, args[1])
    return parts.composite(dag, args[0].type, members)


def reverse(context: Context, call: Value, args: list[Node]) -> Node:
    return parts.composite(context.dag, args[0].type, parts.members(context.dag, args[0])[::-1])


def div_scale(context: Context, call: Value, args: list[Node]) -> Node:
    dag, type = context.dag, args[0].type
    if type is F16:
        raise context.lacks(f"llvm.{call.text}")
    operands = (args[0] if args[2].bits else args[1], args[1], args[0])
    suffix = "32" if type is F32 else "64"
    results = [dag.node(f"div_scale.{what}{suffix}", kind, operands) for what, kind in (("value", type), ("flag", I1))]
    return parts.composite(dag, call.type, results)


def matrix_multiply(context: Context, call: Value, args: list[Node]) -> Node:
    """The constants among the operands are, in order: the signs of A and B, and then a clamp or which half is used."""
    words: list[str] = []
    for count in range(len(call.text.split(".")) - 1, 3, -1):
        words = call.text.split(".")[1 : count + 1]
        if context.subtarget.isa.get("v_" + "_".join(words)) is not None:
            break
    name = "v_" + "_".join(words)
    opcode = context.subtarget.isa.get(name)
    if name.startswith("v_swmmac"):  # its index may be an integer of any width
        at = 5 if "_iu" in name else 3
        args = [
            resized(context.dag, arg, I32) if place == at and arg.type is I1 else arg for place, arg in enumerate(args)
        ]
    switches = [arg.bits for arg in args if arg.type is I1]
    operands = tuple([parts.to_registers(context.dag, arg) for arg in args if arg.type is not I1])
    fields = {}
    if len(switches) == 3:
        fields = {"neg": switches[0] | switches[1] << 1, "clamp": switches[2]}
    elif switches and switches[0]:
        fields = {"op_sel": 4}
    if len(operands) != (4 if name.startswith("v_swmmac") else 3):
        raise context.unsupported(f"llvm.{call.text} is called with operands of the wrong types")
    if name.startswith("v_swmmac"):
        operands = (operands[0], operands[1], operands[3], operands[2])
    if opcode is not None:
        halved = context.subtarget.wave_size // 32
        repeats = "repeated_matrices" in context.subtarget.features
        widths = [slot.dwords if repeats else max(1, slot.dwords // halved) for slot in opcode.sources[:2]]
        widths.append(max(1, opcode.results[0].dwords // halved))
        if widths != [operands[at].type.dwords for at in (0, 1, -1)] or "op_sel" in fields and not repeats:
            raise context.lacks(f"llvm.{call.text} in wave{context.subtarget.wave_size}")
    node = context.machine(
        name, types.words(call.type.dwords), operands, vector_level(operands) | context.dag.varying, fields
    )
    return parts.from_registers(context.dag, call.type, node)


LOWERINGS: Final[tuple[Lowering, ...]] = (
    first_operand, opaque_copy, one, unknown_size, without_last_operand, count_zeros, with_overflow, mask_pointer,
    with_i32_exponent, frexp, round_toward, constrained, reduce, extract_subvector, insert_subvector, reverse,
    div_scale, matrix_multiply, from_half_bits, to_half_bits,
)  # fmt: skip
