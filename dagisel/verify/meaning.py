"""What the DAG's operations mean: their operands' types, and their values as bit patterns. None stands for poison.

This is the reference that rules are held against, so it uses neither the constant folder nor the simulator.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Final

from dagisel.dag.node import Node
from dagisel.ir.floats import float_value
from dagisel.ir.model import CONTRACT, DISJOINT, NINF, NNAN, NSW, NUW
from dagisel.ir.types import F16, F32, FLOAT, I16, I32, Type
from dagisel.verify.floats import ALWAYS_FLUSH, ARITHMETIC, TESTS, float_class, flushed, fma, rounded


class NoMeaning(Exception):
    """The operation has no reference here."""


def _signed(bits: int, width: int) -> int:
    return bits - (bits >> width - 1 << width)


def _clamped(value: int, width: int, is_signed: bool) -> int:
    low = -(1 << width - 1) if is_signed else 0
    return max(low, min(value, low + (1 << width) - 1))


def _quotient(a: int, b: int, w: int) -> int | None:
    return None if b == 0 or (a, b) == (-1 << w - 1, -1) else math.trunc(Fraction(a, b))


def _trailing(a: int) -> int:
    return len(bin(a)) - len(bin(a).rstrip("0"))


# Each takes its operands and then their width.
_UNSIGNED: Final[dict[str, Callable[..., int | None]]] = {
    "add": lambda a, b, w: a + b,
    "sub": lambda a, b, w: a - b,
    **dict.fromkeys(("mul", "mul64", "umul_wide"), lambda a, b, w: a * b),
    "mulhu": lambda a, b, w: a * b >> w,
    "and": lambda a, b, w: a & b,
    "or": lambda a, b, w: a | b,
    "xor": lambda a, b, w: a ^ b,
    "shl": lambda a, n, w: a << n if n < w else None,
    "lshr": lambda a, n, w: a >> n if n < w else None,
    "ashr": lambda a, n, w: _signed(a, w) >> n if n < w else None,
    "shl.wrap": lambda a, n, w: a << n % w,
    "lshr.wrap": lambda a, n, w: a >> n % w,
    "ashr.wrap": lambda a, n, w: _signed(a, w) >> n % w,
    "fshl": lambda a, b, n, w: (a << w | b) << n % w >> w,
    "fshr": lambda a, b, n, w: (a << w | b) >> n % w,
    "udiv": lambda a, b, w: a // b if b else None,
    "urem": lambda a, b, w: a % b if b else None,
    "umin": lambda a, b, w: min(a, b),
    "umax": lambda a, b, w: max(a, b),
    "uadd.sat": lambda a, b, w: _clamped(a + b, w, False),
    "usub.sat": lambda a, b, w: _clamped(a - b, w, False),
    "ushl.sat": lambda a, n, w: _clamped(a << n, w, False) if n < w else None,
    "sshl.sat": lambda a, n, w: _clamped(_signed(a, w) << n, w, True) if n < w else None,
    "ctpop": lambda a, w: a.bit_count(),
    "ctlz": lambda a, w: w - a.bit_length(),
    "cttz": lambda a, w: _trailing(a) if a else w,
    "ctlz.nonzero": lambda a, w: w - a.bit_length() if a else None,
    "cttz.nonzero": lambda a, w: _trailing(a) if a else None,
    "first_high": lambda a, w: w - a.bit_length() if a else -1,
    "first_low": lambda a, w: _trailing(a) if a else -1,
    "bitreverse": lambda a, w: int(f"{a:0{w}b}"[::-1], 2),
    "bswap": lambda a, w: int.from_bytes(a.to_bytes(w // 8, "little"), "big") if w % 16 == 0 else None,
    "insert_bits": lambda m, a, b, w: a & m | b & ~m,
    "pack": lambda a, b, w: a & 0xFFFF | b << 16,
    "pair": lambda a, b, w: a | b << w,
    "word": lambda a, n, w: a >> 32 * n,
    "upper_half": lambda a, w: a >> w // 2,
    "bounded": lambda a, maybe, w: None if a & ~maybe else a,
    **dict.fromkeys(("zext", "trunc", "scalar", "freeze", "lower_half"), lambda a, w: a),
    "view": lambda a, w: a | (a * 0x9E3779B9 + 0xA5A5) << w,  # bits past the end are arbitrary
    "fneg": lambda a, w: a ^ 1 << w - 1,
    "fabs": lambda a, w: a & ~(1 << w - 1),
    "copysign": lambda a, b, w: a & ~(1 << w - 1) | b & 1 << w - 1,
    "eq": lambda a, b, w: a == b,
    "ne": lambda a, b, w: a != b,
    "ult": lambda a, b, w: a < b,
    "ule": lambda a, b, w: a <= b,
    "ugt": lambda a, b, w: a > b,
    "uge": lambda a, b, w: a >= b,
    "ucmp": lambda a, b, w: (a > b) - (a < b),
    "uadd.overflow": lambda a, b, w: a + b >= 1 << w,
    "usub.overflow": lambda a, b, w: a < b,
    "umul.overflow": lambda a, b, w: a * b >= 1 << w,
}
_SIGNED: Final[dict[str, Callable[..., int | None]]] = {
    **{"s" + name[1:]: _UNSIGNED[name] for name in ("umin", "umax", "ult", "ule", "ugt", "uge", "ucmp", "umul_wide")},
    "mulhs": _UNSIGNED["mulhu"],
    "sext": lambda a, w: a,
    "abs": lambda a, w: abs(a),
    "sdiv": _quotient,
    "srem": lambda a, b, w: None if (q := _quotient(a, b, w)) is None else a - b * q,
    "sadd.sat": lambda a, b, w: _clamped(a + b, w, True),
    "ssub.sat": lambda a, b, w: _clamped(a - b, w, True),
    "sadd.overflow": lambda a, b, w: a + b != _clamped(a + b, w, True),
    "ssub.overflow": lambda a, b, w: a - b != _clamped(a - b, w, True),
    "smul.overflow": lambda a, b, w: a * b != _clamped(a * b, w, True),
}
_TO_INTEGER: Final = {
    "fptosi": "ftrunc", "fptoui": "ftrunc", "fptosi.sat": "ftrunc", "fptoui.sat": "ftrunc", "lround": "round",
    "llround": "round", "lrint": "roundeven", "llrint": "roundeven",
}  # fmt: skip
_EXPONENTS: Final = ("frexp.exponent", "amdgcn.frexp.exp")
_CLASS_TESTS: Final = ("is.fpclass", "amdgcn.class")
_ON_SIGNS: Final = ("fneg", "fabs", "copysign")

# The result's type and then each operand's, a letter each. I and F are any integer and float type, and J and G
# another; A is any type, H half of I, and the rest are i1, i32 and i64. An operation that is missing is on one type.
_SIGNATURES: Final = {
    **dict.fromkeys("eq ne ult ule ugt uge slt sle sgt sge".split(), "bII"),
    **{f"{sign}{op}.overflow": "bII" for sign in "su" for op in ("add", "sub", "mul")},
    **dict.fromkeys(TESTS, "bFF"),
    **dict.fromkeys(_TO_INTEGER, "IF"),
    **dict.fromkeys(_EXPONENTS, "wF"),
    **dict.fromkeys(_CLASS_TESTS, "bFw"),
    **dict.fromkeys(("zext", "sext", "trunc"), "IJ"),
    **dict.fromkeys(("fpext", "fptrunc", "fptrunc.towardzero"), "FG"),
    **dict.fromkeys(("sitofp", "uitofp"), "FI"),
    **dict.fromkeys(("ldexp", "powi"), "FFw"),
    **dict.fromkeys(("scmp", "ucmp"), "IJJ"),
    **dict.fromkeys(("umul_wide", "smul_wide"), "dww"),
    **dict.fromkeys(("pack", "shl.wrap", "lshr.wrap", "ashr.wrap"), "www"),
    "select": "AbAA", "pair": "IHH", "word": "wdw", "mul64": "ddd", "view": "AB",
}  # fmt: skip


def _is_on_floats(op: str) -> bool:
    return op in ARITHMETIC or op in _ON_SIGNS


def has_meaning(op: str) -> bool:
    op = op.removeprefix("packed.")
    return op in _SIGNATURES or op in _UNSIGNED or op in _SIGNED or op in ARITHMETIC


def signature(op: str) -> str:
    if not has_meaning(op):
        raise NoMeaning(op)
    if op in _SIGNATURES:
        return _SIGNATURES[op]
    plain = op.removeprefix("packed.")
    count = (ARITHMETIC[plain].__code__.co_argcount if plain in ARITHMETIC else 0) or (
        (_UNSIGNED.get(plain) or _SIGNED[plain]).__code__.co_argcount - 1
    )
    return ("w" if op != plain else "F" if _is_on_floats(op) else "I") * (count + 1)


def element_type(node: Node) -> Type:
    """The type of a node's value, or of each half of a packed one."""
    if node.op.startswith("packed."):
        return F16 if _is_on_floats(node.op[7:]) else I16
    return node.type


class Evaluator:
    """The values of nodes, given those of the variables. With `fuses`, it contracts where the flags allow."""

    def __init__(self, variables: dict[Node, int], flushes: bool, fuses: bool = False) -> None:
        self.values: dict[Node, int | None] = dict(variables.items())
        self.flushes = flushes  # f32 denormals
        self.fuses = fuses

    def value(self, node: Node) -> int | None:
        if node.op == "const":
            return node.bits
        if node not in self.values:
            bits = self._compute(node)
            self.values[node] = None if bits is None else bits & node.type.mask
        return self.values[node]

    def _compute(self, node: Node) -> int | None:
        op, args = node.op, node.args
        if op == "select":
            condition = self.value(args[0])
            return None if condition is None else self.value(args[2 - condition])
        plain = op.removeprefix("packed.")
        if self.fuses and plain in ("fadd", "fsub") and node.flags & CONTRACT:
            for at, product in enumerate(args):
                if product.op == op[:-4] + "fmul" and product.flags & CONTRACT:
                    args, plain = (*product.args, args[1 - at]), "fma" if plain == "fadd" else f"fms{at}"
                    break
        operands = [bits for arg in args if (bits := self.value(arg)) is not None]
        if len(operands) < len(args):
            return None
        if not op.startswith("packed."):
            return self._apply(plain, node.type, [arg.type for arg in args], operands, node.flags)
        half = element_type(node)
        low, high = (
            self._apply(plain, half, [half] * len(args), [bits >> shift & 0xFFFF for bits in operands], node.flags)
            for shift in (0, 16)
        )
        return None if low is None or high is None else low & 0xFFFF | high << 16

    def _apply(self, op: str, type: Type, kinds: list[Type], operands: list[int], flags: int) -> int | None:
        width = kinds[0].bits
        if op in _SIGNED:
            return _SIGNED[op](*[_signed(bits, width) for bits in operands], width)
        if op in _UNSIGNED:
            result = _UNSIGNED[op](*operands, width)
            return None if result is None or flags and _breaks_promise(op, operands, result, width, flags) else result
        if op in ("sitofp", "uitofp"):
            return rounded(Fraction(_signed(operands[0], width) if op == "sitofp" else operands[0]), type)
        if op in _CLASS_TESTS:
            return operands[1] >> float_class(operands[0], kinds[0]) & 1
        # LLVM leaves it open whether a signalling NaN loses to a number.
        if op in ("minnum", "maxnum") and any(float_class(bits, type) == 0 for bits in operands):
            return None
        flushes = self.flushes or op in ALWAYS_FLUSH
        numbers = [
            float_value(flushed(bits, kind) if flushes and kind is F32 else bits, kind)
            if kind.kind == FLOAT
            else _signed(bits, kind.bits)
            for bits, kind in zip(operands, kinds, strict=True)
        ]
        if _is_ruled_out(numbers, flags):
            return None
        if type.kind != FLOAT:
            return _to_integer(op, type, numbers)
        result = _arithmetic(op, type, numbers)
        if _is_ruled_out([float_value(result, type)], flags):
            return None
        return flushed(result, type) if flushes and type is F32 else result


def _is_ruled_out(numbers: list[float], flags: int) -> bool:
    return any(flags & NNAN and number != number or flags & NINF and math.isinf(number) for number in numbers)


def _breaks_promise(op: str, operands: list[int], result: int, width: int, flags: int) -> bool:
    if op == "or":
        return flags & DISJOINT != 0 and operands[0] & operands[1] != 0
    if op not in ("add", "sub", "mul", "shl"):
        return False
    a, b = operands
    as_signed = _UNSIGNED[op](_signed(a, width), b if op == "shl" else _signed(b, width), width) or 0
    return bool(flags & NUW and result >> width or flags & NSW and as_signed != _clamped(as_signed, width, True))


def _arithmetic(op: str, type: Type, numbers: list[float]) -> int:
    if op in ("fms0", "fms1"):  # a product less a number, and a number less a product
        a, b, c = numbers
        return rounded(fma(a, b, -c) if op == "fms0" else fma(-a, b, c), type)
    if op not in ARITHMETIC:
        raise NoMeaning(op)
    return rounded(ARITHMETIC[op](*numbers), type, op == "fptrunc.towardzero")


def _to_integer(op: str, type: Type, numbers: list[float]) -> int | None:
    a, b = numbers[0], numbers[-1]
    if op in TESTS:
        return int(("<" if a < b else "=" if a == b else ">" if a > b else "?") in TESTS[op])
    if op in _EXPONENTS:
        return math.frexp(a)[1]
    if op not in _TO_INTEGER:
        raise NoMeaning(op)
    whole = int(ARITHMETIC[_TO_INTEGER[op]](a)) if math.isfinite(a) else ((a > 0) - (a < 0)) << type.bits
    result = _clamped(whole, type.bits, "fptoui" not in op)
    # The DAG's conversions to i32 saturate, as the hardware's do.
    saturates = op.endswith(".sat") or op.startswith("fpto") and type is I32
    return result if saturates or result == whole and a == a else None
