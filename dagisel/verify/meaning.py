"""The values of nodes as bit patterns, by the meanings in targets/operations.txt. None stands for poison."""

import math
from functools import cache
from typing import Final

from dagisel.dag.node import Node
from dagisel.ir.floats import float_value, rounded
from dagisel.ir.model import CONTRACT, DISJOINT, NINF, NNAN, NSW, NUW
from dagisel.ir.types import F16, F32, FLOAT, I16, Type, signed
from dagisel.rules.meaning import Meaning, compile_meaning, evaluate, signed_clamp
from dagisel.rules.operations import OPERATIONS, PACKED
from dagisel.verify.floats import FLOAT_FUNCTIONS, float_class, flushed

HALVES: Final = ("lower_half", "upper_half")  # of an integer too wide for `word`; only the checker makes them


class NoMeaning(Exception):
    """The operation has no reference here."""


def has_meaning(op: str) -> bool:
    operation = OPERATIONS.get(op.removeprefix(PACKED))
    return operation is not None and operation.meaning != ""


def signature(op: str) -> str:
    if not has_meaning(op):
        raise NoMeaning(op)
    types = OPERATIONS[op.removeprefix(PACKED)].types
    return "w" * len(types) if op.startswith(PACKED) else types


def element_type(node: Node) -> Type:
    """The type of a node's value, or of each half of a packed one."""
    if node.op.startswith(PACKED):
        return F16 if OPERATIONS[node.op.removeprefix(PACKED)].types[0] == "F" else I16
    packs_float = node.op == "pack" and node.args[1].op == "view" and node.args[1].args[0].type is F16
    return F16 if packs_float else node.type


@cache
def _on_floats(op: str) -> Meaning:
    return compile_meaning(op, FLOAT_FUNCTIONS)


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
        plain = op.removeprefix(PACKED)
        if self.fuses and op == "fptrunc" and node.flags & args[0].flags & CONTRACT:  # one rounding in place of two
            plain, args = args[0].op, args[0].args
        negated = -1  # the operand of an fma whose sign changes
        if self.fuses and plain in ("fadd", "fsub") and node.flags & CONTRACT:
            for at, product in enumerate(args):
                if product.op == op[:-4] + "fmul" and product.flags & CONTRACT:
                    negated = -1 if plain == "fadd" else 0 if at else 2
                    args, plain = (*product.args, args[1 - at]), "fma"
                    break
        operands = [bits for arg in args if (bits := self.value(arg)) is not None]
        if len(operands) < len(args):
            return None
        if op in HALVES:
            return operands[0] >> node.type.bits * HALVES.index(op)
        element = element_type(node)
        if negated >= 0:
            operands[negated] ^= 0x80008000 if element is not node.type else 1 << element.bits - 1
        if not op.startswith(PACKED):
            return self._apply(plain, node.type, [arg.type for arg in args], operands, node.flags)
        low, high = (
            self._apply(plain, element, [element] * len(args), [bits >> at & 0xFFFF for bits in operands], node.flags)
            for at in (0, 16)
        )
        return None if low is None or high is None else low & 0xFFFF | high << 16

    def _apply(self, op: str, type: Type, kinds: list[Type], operands: list[int], flags: int) -> int | None:
        if not has_meaning(op):
            raise NoMeaning(op)
        if len(operands) != len(OPERATIONS[op].types) - 1:
            raise TypeError(op)
        traits, width = OPERATIONS[op].traits, kinds[0].bits
        if "classifies" in traits:
            operands = [float_class(operands[0], kinds[0]), operands[1]]
        if OPERATIONS[op].types[1] not in "FG" or "bits" in traits or "classifies" in traits:
            result = evaluate(op, operands, width, type.bits)
            if result is None or flags and _breaks_promise(op, operands, result, width, flags):
                return None
            return rounded(result, type) if "folds" in traits else result
        # LLVM leaves it open whether a signalling NaN loses to a number.
        if op in ("minnum", "maxnum") and any(float_class(bits, type) == 0 for bits in operands):
            return None
        flushes = self.flushes or "flushes" in traits
        numbers = [
            float_value(flushed(bits, kind) if flushes and kind is F32 else bits, kind)
            if kind.kind == FLOAT
            else signed(bits, kind.bits)
            for bits, kind in zip(operands, kinds, strict=True)
        ]
        if _is_ruled_out(numbers, flags):
            return None
        a, b = numbers[0], numbers[len(numbers) > 1]
        exact = _on_floats(op)(a, b, numbers[-1], a, b, width, type.bits)
        if type.kind != FLOAT:
            return None if exact is None else int(exact)
        bits = rounded(exact, type, "truncates" in traits)
        if _is_ruled_out([float_value(bits, type)], flags):
            return None
        return flushed(bits, type) if flushes and type is F32 else bits


def _is_ruled_out(numbers: list[float], flags: int) -> bool:
    return any(flags & NNAN and number != number or flags & NINF and math.isinf(number) for number in numbers)


def _breaks_promise(op: str, operands: list[int], result: int, width: int, flags: int) -> bool:
    if op == "or":
        return flags & DISJOINT != 0 and operands[0] & operands[1] != 0
    if op not in ("add", "sub", "mul", "shl"):
        return False
    a, b = operands
    as_signed = evaluate(op, (signed(a, width), b if op == "shl" else signed(b, width)), width, width) or 0
    return bool(flags & NUW and result >> width or flags & NSW and as_signed != signed_clamp(as_signed, width))
