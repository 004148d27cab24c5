"""Turns an operation that no rule selects into ones that rules do.

Which operations are legal is read off targets/select.rules for the chip at hand, so the two cannot disagree. Vectors
are split, odd integers and narrow floats are widened, and the rest is expanded by targets/legalize.rules.
"""

from typing import Final

from dagisel.dag.graph import Dag
from dagisel.dag.node import Node
from dagisel.host import NO_FORK
from dagisel.ir.intrinsics import library_advice
from dagisel.ir.model import PROMISES, Unsupported
from dagisel.ir.types import BF16, F16, F32, F128, FLOAT, I1, I16, I32, INTEGER, VECTOR, Type
from dagisel.legalize import parts
from dagisel.legalize.division import divide_by_constant
from dagisel.legalize.integers import PROMOTIONS, cast, is_odd, promote, promote_bitwise
from dagisel.legalize.products import multiply_wide

_DIVISIONS: Final = ("udiv", "urem", "sdiv", "srem")


def legalize(dag: Dag, op: str, type: Type, args: tuple[Node, ...], flags: int) -> Node:
    operand = args[0].type
    if op == "select" and operand is I1 and type.kind != INTEGER:
        return _select_by_leaves(dag, type, args)
    if type.kind == VECTOR:
        return _split_vector(dag, op, type, args, flags)
    if op in ("zext", "sext", "trunc"):
        return cast(dag, op, type, args[0])
    odd_result = is_odd(type) and (type is not I1 or operand is I1 or op.startswith("fpto"))
    if op in PROMOTIONS and (odd_result or is_odd(args[-1].type)) and not (op == "select" and type is I1):
        return promote(dag, op, type, args)
    if op in _DIVISIONS and args[1].op == "const":
        return divide_by_constant(dag, op, args[0], args[1].bits)
    if not odd_result and (op == "mul" and type.bits > 64 or op == "mulhu"):
        return multiply_wide(dag, op, args[0], args[1])
    result = dag.expand(op, type, args, flags)
    if result is None and odd_result:
        result = promote_bitwise(dag, op, type, args)
    if result is None and op not in ("fpext", "fptrunc") and {type, operand} & {F16, BF16}:
        wide = tuple([dag.node("fpext", F32, (arg,)) if arg.type in (F16, BF16) else arg for arg in args])
        if type.kind != FLOAT:
            return dag.node(op, type, wide, flags)
        return dag.node("fptrunc", type, (dag.node(op, F32, wide, flags),))
    if result is None and operand is F128:
        with NO_FORK:
            from dagisel.legalize.quads import on_bits

        result = on_bits(dag, op, args)
    if result is None:
        what = operand if operand is type or type is I1 else f"{operand} to {type}"
        reason = library_advice(op, operand) or _why_not(dag, op, type, args, flags)
        raise Unsupported(f"{op} on {what} is not supported on {dag.subtarget.chip.name}{reason}", dag.source)
    return result


def _why_not(dag: Dag, op: str, type: Type, args: tuple[Node, ...], flags: int) -> str:
    from dagisel.dag.declined import why_no_rule

    node = Node(op, type, args, max(arg.level for arg in args), dag.block, dag.source)
    node.flags = flags
    return why_no_rule(node, dag.rules, dag.subtarget)


def _select_by_leaves(dag: Dag, type: Type, args: tuple[Node, ...]) -> Node:
    pairs = zip(parts.to_leaves(dag, args[1]), parts.to_leaves(dag, args[2]), strict=True)
    return parts.from_leaves(dag, type, [dag.select(args[0], if_true, if_false) for if_true, if_false in pairs])


def _split_vector(dag: Dag, op: str, type: Type, args: tuple[Node, ...], flags: int) -> Node:
    """A dword at a time where the chip has packed forms, and otherwise an element at a time."""
    element = type.element
    same_types = all(arg.type is type for arg in args)
    if same_types and op in ("and", "or", "xor") and 1 < element.bits < 32:
        columns = zip(*[parts.to_dwords(dag, arg) for arg in args], strict=True)
        return parts.from_bits(dag, type, [dag.binary(op, left, right) for left, right in columns])
    packed = f"packed.{op}" if element is F16 or element is I16 else ""
    if packed and same_types and type.count > 1 and dag.rules.banks(dag.rules.shape(packed, I32, I32))[0]:
        columns = zip(*[parts.to_dwords(dag, arg) for arg in args], strict=True)
        # A promise that one half broke would make poison of the other.
        return parts.from_bits(dag, type, [dag.node(packed, I32, column, flags & ~PROMISES) for column in columns])
    rows = [parts.members(dag, arg) if arg.type.kind == VECTOR else [arg] * type.count for arg in args]
    return parts.composite(dag, type, [dag.node(op, element, column, flags) for column in zip(*rows, strict=True)])
