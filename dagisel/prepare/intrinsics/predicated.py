"""The llvm.vp intrinsics: operations on the elements that a mask picks, below a length.

The other elements of a result are poison, so most are the plain operation on all.
"""

from typing import Final

from dagisel.ir.intrinsics import find
from dagisel.ir.model import Unsupported
from dagisel.ir.reader import BINARY
from dagisel.ir.tokens import CASTS
from dagisel.prepare.intrinsics.text import Term, Writer, number
from dagisel.prepare.intrinsics.vectors import first_set

_NEUTRAL: Final[dict[str, int | float]] = {"add": 0, "xor": 0, "mul": 1, "fadd": -0.0, "fmul": 1.0}


def predicated(w: Writer) -> Term | None:
    op, args, length = w.name.removeprefix("vp."), w.args[:-2], w.args[-1]
    if op in ("select", "merge"):
        chosen = w.select(w.below(length, w.type.count), w.args[0], number(w.args[0].type, 0))
        return w.select(chosen if op == "merge" else w.args[0], w.args[1], w.args[2])
    mask = w.args[-2]
    mask = w.select(w.below(length, mask.type.count), mask, number(mask.type, 0))
    if op in ("load", "gather"):
        return w.masked_load(args[0], w.alignment(0), mask, Term(w.type, "poison"))
    if op in ("store", "scatter"):
        w.masked_store(args[1], w.alignment(1), mask, args[0])
        return None
    if op.startswith("reduce."):
        return _reduce(w, op.removeprefix("reduce."), args[0], args[1], mask)
    if op == "cttz.elts":
        return first_set(w, w.select(mask, args[0], number(args[0].type, 0)), w.resized(length, w.type))
    if op in ("sdiv", "udiv", "srem", "urem"):
        return w.binary(op, args[0], w.select(mask, args[1], number(w.type, 1)))
    if op in BINARY:
        return w.binary(op + w.flags, args[0], args[1])
    if op in CASTS:
        return w.cast(op, args[0], w.type)
    if op == "fneg":
        return w.emit(w.type, f"fneg {args[0].typed}")
    if op in ("icmp", "fcmp"):
        return w.binary(op + " " + w.original.args[2].text.strip('!"'), args[0], args[1])
    op = "trunc" if op == "roundtozero" else op
    if find(op) is None:
        raise Unsupported(f"the intrinsic llvm.{w.original.text} is not supported", w.original)
    return w.call(op, w.type, args)


def _reduce(w: Writer, op: str, start: Term, vector: Term, mask: Term) -> Term:
    """Where taking the start twice changes nothing, it stands in for the elements that are off."""
    count = vector.type.count
    neutral = number(vector.type, _NEUTRAL[op]) if op in _NEUTRAL else w.vector([start] * count)
    terms = w.select(mask, vector, neutral)
    operands = [start, terms] if op in ("fadd", "fmul") else [w.vector([start, *w.elements(terms)])]
    return w.call(f"vector.reduce.{op}", w.type, operands)
