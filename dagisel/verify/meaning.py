"""The values of nodes, by the meanings in targets/operations.txt and the law of docs/poison.md.

The same code gives numbers for samples and symbols for proofs, so it branches on a value only under `merged`.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Final, NamedTuple, Protocol

from dagisel.ir.floats import MANTISSA_BITS, float_value, infinity_bits, rounded
from dagisel.ir.model import (
    AFN,
    ARCP,
    CONTRACT,
    DISJOINT,
    EXACT,
    LOW_ONLY,
    NINF,
    NNAN,
    NSW,
    NSZ,
    NUW,
    REASSOC,
    ULP1,
    ULP2,
)
from dagisel.ir.types import BF16, F16, F32, FLOAT, I1, I16, I32, I64, Type, integer
from dagisel.prove.symbols import Number, all_of, any_of, as_signed, choose, implies, merged
from dagisel.rules.meaning import INTEGER_FUNCTIONS, Meaning, arbitrary, compile_meaning, evaluate
from dagisel.rules.operations import OPERATIONS, PACKED, having
from dagisel.verify.compound import Compound, Open
from dagisel.verify.floats import FLOAT_FUNCTIONS, float_class, flushed, is_nan, is_signalling

HALVES: Final = ("lower_half", "upper_half")  # of an integer too wide for `word`; only the checker makes them
# The promises that each operation may carry.
PROMISES_OF: Final = dict.fromkeys(("add", "sub", "mul", "shl", "trunc"), NSW | NUW) | {"or": DISJOINT}
PROMISES_OF.update(dict.fromkeys(("lshr", "ashr", "udiv", "sdiv"), EXACT))
FIXED_TYPES: Final = {"b": I1, "w": I32, "d": I64, "q": integer(128), "h": F16, "s": F32}  # in the column `types`
_HOLDS: Final = {
    op: type for name, type in (("f16", F16), ("bf16", BF16), ("f32", F32)) for op in having(f"holds={name}")
}
_CLOSE: Final = having("close")
_ROUGH: Final = having("rough")
_NARROW: Final = having("narrow")
_CLOSE_ULPS: Final = 3
_ROUGH_BITS: Final = 12


class NoMeaning(Exception):
    """No table says what this operation or instruction gives."""


class Expression(Protocol):
    """A node of the DAG, or one that a proof makes."""

    op: str
    type: Type
    flags: int

    @property
    def args(self) -> Sequence["Expression"]: ...
    @property
    def bits(self) -> Number: ...


class Value(NamedTuple):
    bits: Number  # of poison, what its register happens to hold
    poison: tuple[Number, ...]  # whether each dword is

    @property
    def is_poison(self) -> Number:
        return any_of(self.poison)


def whole_value(bits: Number, type: Type, is_poison: Number = 0) -> Value:
    return Value(bits & type.mask, (is_poison,) * type.dwords)


def has_meaning(op: str) -> bool:
    operation = OPERATIONS.get(op.removeprefix(PACKED))
    return operation is not None and operation.meaning != ""


def signature(op: str) -> str:
    operation = OPERATIONS.get(op.removeprefix(PACKED))
    if operation is None or not operation.types:
        raise NoMeaning(op)
    return "w" * len(operation.types) if op.startswith(PACKED) else operation.types


def element_type(node: Expression) -> Type:
    """The type of a node's value, or of each half of a packed one."""
    if node.op.startswith(PACKED):
        return F16 if OPERATIONS[node.op.removeprefix(PACKED)].types[0] == "F" else I16
    return node.type


@cache
def _on_floats(op: str) -> Meaning:
    return compile_meaning(op, FLOAT_FUNCTIONS)


class Arithmetic:
    """On numbers. Proofs put the same on symbols in its place."""

    evaluate: Callable[..., Number] = staticmethod(evaluate)
    arbitrary: Callable[[Number], Number] = staticmethod(arbitrary)
    on_floats: Callable[[str], Meaning] = staticmethod(_on_floats)
    functions: dict[str, object] = INTEGER_FUNCTIONS
    real: Callable[[Number, Type], Any] = staticmethod(float_value)

    def __init__(self, flushes: bool = False, quiets_nans: Number = 1) -> None:
        self.flushes = flushes  # f32 denormals
        self.quiets_nans = quiets_nans

    def round(self, exact: Any, type: Type, op: str) -> Number:
        return rounded(exact, type, "truncates" in OPERATIONS[op].traits)

    def same(self, a: Number, b: Number) -> Number:
        return a == b

    def apply(self, op: str, type: Type, kinds: list[Type], operands: list[Number], flags: int = 0) -> Value:
        """On operands that are not poison."""
        if not has_meaning(op):
            raise NoMeaning(op)
        if not fits_signature(op, [type, *kinds]):
            raise ValueError(f"'{op}' has the wrong operands: it cannot make {type} of {', '.join(map(str, kinds))}")
        traits = OPERATIONS[op].traits
        if "compound" in traits:
            return self._compound(op, type, operands, flags)
        if "classifies" in traits:
            operands = [float_class(operands[0], kinds[0]), operands[1]]
        elif OPERATIONS[op].types[1] in "FG" and "bits" not in traits:
            return self.round_once(op, type, kinds, operands, flags)

        def on_bits() -> tuple[Number, Number]:
            exact = self.evaluate(op, operands, kinds[0].bits, type.bits)
            if exact is None:
                return 0, 1
            is_broken = self._breaks_promise(op, operands, exact, kinds[0].bits, type.bits, flags)
            return self.round(exact, type, op) if "folds" in traits else exact & type.mask, is_broken

        bits, is_poison = merged(on_bits)
        return whole_value(bits, type, is_poison)

    def _compound(self, op: str, type: Type, operands: list[Number], flags: int) -> Value:
        meaning, float_type = OPERATIONS[op].meaning, type if type.kind == FLOAT else F32
        names = Compound(self, float_type, F32).names(meaning) | dict(zip("abcd", operands))

        def on_bits() -> tuple[Number, Number]:
            try:
                return eval(meaning, names) & type.mask, 0
            except Open:
                return 0, 1

        bits, is_open = merged(on_bits)
        return whole_value(bits, type, is_open | _is_ruled_out(bits, type, flags))

    def round_once(self, op: str, type: Type, kinds: list[Type], operands: list[Number], flags: int = 0) -> Value:
        """An operation on floats, of any types."""
        flushes = self.flushes or "flushes" in OPERATIONS[op].traits
        typed = list(zip(operands, kinds, strict=True))
        numbers = [
            self.real(flushed(bits, kind) if flushes and kind is F32 else bits, kind)
            if kind.kind == FLOAT
            else as_signed(bits, kind.bits)
            for bits, kind in typed
        ]

        def on_floats() -> tuple[Number, Number]:
            exact = self.on_floats(op)(kinds[0].bits, type.bits, numbers[0], numbers[len(numbers) > 1], *numbers)
            return (0, 1) if exact is None else (self.round(exact, type, op) if type.kind == FLOAT else exact, 0)

        bits, is_open = merged(on_floats)
        if op in ("minnum", "maxnum"):  # in IEEE mode a signalling NaN need not lose to a number
            is_open |= self.quiets_nans & any_of(
                is_signalling(a, type) & (is_nan(b, type) == 0) for a, b in (operands, operands[::-1])
            )
        is_open |= any_of(_is_ruled_out(bits, kind, flags) for bits, kind in [*typed, (bits, type)])
        return whole_value(flushed(bits, type) if flushes and type is F32 else bits, type, is_open)

    def _breaks_promise(self, op: str, operands: list[Number], exact: Number, w: int, r: int, flags: int) -> Number:
        flags &= PROMISES_OF.get(op, 0)
        a, b = operands[0], operands[-1]
        if flags & DISJOINT:
            return a & b != 0
        if flags & EXACT:
            return (a & (1 << b) - 1 if op.endswith("shr") else self.evaluate(op[0] + "rem", operands, w, r)) != 0
        is_broken = exact >> r != 0 if flags & NUW else 0
        if flags & NSW:
            exact = self.evaluate(op, (as_signed(a, w), b if op == "shl" else as_signed(b, w)), w, r)
            is_broken |= (exact < -1 << r - 1) | (exact >= 1 << r - 1)
        return is_broken


def _is_ruled_out(bits: Number, type: Type, flags: int) -> Number:
    if type.kind != FLOAT:
        return 0
    return (flags & NNAN and is_nan(bits, type)) | (flags & NINF and bits & type.mask >> 1 == infinity_bits(type))


def allows(letter: str, type: Type) -> bool:
    """Whether a letter of the column `types` may stand for a type."""
    if letter in FIXED_TYPES:
        return type is FIXED_TYPES[letter]
    return letter in "AB" or (letter in "FG") == (type.kind == FLOAT)


def fits_signature(op: str, types: list[Type]) -> bool:
    letters = OPERATIONS[op].types
    if op == "word":  # of a double too
        return [type.bits for type in types] == [32, 64, 32]
    chosen = dict(zip(letters, types))
    return len(letters) == len(types) and all(
        allows(letter, type) and chosen[letter] is type for letter, type in zip(letters, types, strict=True)
    )


class Evaluator:
    """The values of nodes, given those of the variables. With `fuses`, it does what `contract` and `arcp` allow.

    A float made of poison may be any bits, so it counts as poison too, unless `is_literal` takes the law at its word.
    """

    def __init__(
        self, variables: dict[Any, Value], arithmetic: Arithmetic, fuses: bool = False, is_literal: bool = False
    ) -> None:
        self.variables = variables
        self.values: dict[Any, Value] = dict(variables)
        self.arithmetic = arithmetic
        self.open_bits: dict[Expression, Number] = {}  # a packed half with no meaning spoils only itself
        self.fuses = fuses
        self.is_literal = is_literal

    def value(self, node: Expression) -> Value:
        if node not in self.values:
            self.values[node] = whole_value(node.bits, node.type) if node.op == "const" else self._compute(node)
        return self.values[node]

    def _compute(self, node: Expression) -> Value:
        op, args, type = node.op, node.args, node.type
        plain, element = op.removeprefix(PACKED), element_type(node)
        if self.fuses and op == "fptrunc" and node.flags & args[0].flags & CONTRACT:  # one rounding in place of two
            values, kinds = [self.value(arg) for arg in args[0].args], [arg.type for arg in args[0].args]
            if kinds == [args[0].type] * len(kinds):
                return self.arithmetic.round_once(args[0].op, type, kinds, [value.bits for value in values], node.flags)
        if self.fuses and op == "fdiv" and node.flags & ARCP:  # a product by the reciprocal
            (a, b), kinds = [self.value(arg).bits for arg in args], [type, type]
            inverse = self.arithmetic.apply(op, type, kinds, [rounded(1, type), b], node.flags)
            quotient = self.arithmetic.apply("fmul", type, kinds, [a, inverse.bits], node.flags)
            return whole_value(quotient.bits, type, quotient.is_poison | inverse.is_poison)
        negated = -1  # the operand of an fma whose sign changes
        if self.fuses and plain in ("fadd", "fsub") and node.flags & CONTRACT:
            for at, product in enumerate(args):
                if product.op == op[:-4] + "fmul" and product.flags & CONTRACT:
                    negated = -1 if plain == "fadd" else 0 if at else 2
                    args, plain = (*product.args, args[1 - at]), "fma"
                    break
        values = [self.value(arg) for arg in args]
        operands, kinds = [value.bits for value in values], [arg.type for arg in args]
        if op in HALVES:
            at = HALVES.index(op)
            return Value(operands[0] >> type.bits * at & type.mask, values[0].poison[at * type.dwords :][: type.dwords])
        if negated >= 0:
            operands[negated] ^= 0x80008000 if element is not type else 1 << element.bits - 1
        if op.startswith(PACKED):
            if any(kind.name != "i32" for kind in (type, *kinds)):
                raise ValueError(f"'{op}' has the wrong operands: they are not all i32")
            halves = [[bits >> at & 0xFFFF for bits in operands] for at in (0, 16)]
            low, high = (self.arithmetic.apply(plain, element, [element] * len(args), h, node.flags) for h in halves)
            bits = low.bits | high.bits << 16
            free = self.open_bits[node] = low.is_poison * 0xFFFF | high.is_poison * 0xFFFF0000
            own = whole_value(bits & ~free | self.arithmetic.arbitrary(bits) & free, type)
        else:
            own = self.arithmetic.apply(plain, type, kinds, operands, node.flags)
        if op == "freeze" or op == "view" and type.kind == FLOAT:
            return whole_value(self._frozen(own.bits, values[0].poison), type)
        if self.is_literal and type.kind == FLOAT:
            return whole_value(own.bits, type)
        return Value(own.bits, tuple([own.is_poison | passed for passed in _passed_on(node, values)]))

    def _frozen(self, bits: Number, poison: tuple[Number, ...]) -> Number:
        for at, is_poison in enumerate(poison):
            if not isinstance(is_poison, int) or is_poison:
                junk = self.arithmetic.arbitrary(bits >> 32 * at) & 0xFFFFFFFF
                bits = choose(is_poison, bits & ~(0xFFFFFFFF << 32 * at) | junk << 32 * at, bits)
        return bits

    def _nearest(self, root: Expression, got: Value) -> Value:
        wanted, free = self.value(root), self.open_bits.get(root, 0)
        return Value(wanted.bits & ~free | got.bits & free, wanted.poison)

    def keeps_bits(self, root: Expression, result: Expression) -> Number:
        """Whether a result is bits where the root is, if only because a float lies between it and the poison."""
        if root.type.kind == FLOAT or not _has_float(root):
            return 1
        literal = Evaluator(self.variables, self.arithmetic, is_literal=True)
        return implies(literal.value(result).is_poison, literal.value(root).is_poison)

    def accepts(self, root: Expression, got: Value, leaves: Sequence[Expression]) -> Number:
        """Whether a rewrite may give this in place of the root."""
        if root.op == "freeze":  # it stands for any bits, and every user gets the new ones
            return (got.is_poison == 0) & _refines(root, self.value(root.args[0]), got, self.arithmetic)
        options = [self, Evaluator(self.variables, self.arithmetic, True)] if _may_fuse(root) else [self]
        is_right = any_of(_refines(root, option._nearest(root, got), got, self.arithmetic) for option in options)
        if root.op not in _ROUGH and not root.flags & (AFN | REASSOC | ARCP):
            return is_right
        # A rough operation is held only to moderate values, and so is one that may use a reciprocal.
        floats = [(self.value(node).bits, node.type) for node in (*leaves, root) if node.type.kind == FLOAT]
        sizes = [(bits & type.mask >> 1, type) for bits, type in floats]
        return implies(all_of((rounded(2**-7, t) < size) & (size < rounded(2**7, t)) for size, t in sizes), is_right)


def _has_float(node: Expression) -> bool:
    return node.type.kind == FLOAT or any(map(_has_float, node.args))


def _may_fuse(node: Expression) -> bool:
    return node.flags & (CONTRACT | ARCP) != 0 or any(map(_may_fuse, node.args))


def _passed_on(node: Expression, values: list[Value]) -> Sequence[Number]:
    """Whether its operands make poison of each dword of a node."""
    first, count = values[0], node.type.dwords
    if node.op == "select":
        arms = zip(values[1].poison, values[2].poison, strict=True)
        return [first.is_poison | choose(first.bits, *arm) for arm in arms]
    if node.op == "pair":
        return first.poison + values[1].poison
    if node.op == "word":
        return [choose(values[1].bits, first.poison[-1], first.poison[0])]
    if node.op in ("trunc", "view") and len(first.poison) >= count and not node.flags:
        return first.poison[:count]
    return [any_of(value.is_poison for value in values)] * count


def _refines(root: Expression, wanted: Value, got: Value, arithmetic: Arithmetic) -> Number:
    types = [element_type(root)] * (1 + root.op.startswith(PACKED))
    if root.op == "pack":  # the NaN of a half that it takes has no certain bits either
        types = [F16 if arg.op == "view" and arg.args[0].type is F16 else I16 for arg in root.args]
    if root.op in _HOLDS:
        types = [_HOLDS[root.op]] * (1 if root.op in _NARROW else 2)
    if any(type.kind == FLOAT for type in types):
        parts = [[value.bits >> type.bits * at & type.mask for value in (wanted, got)] for at, type in enumerate(types)]
        agree = all_of(
            _floats_agree(root, type, a, b, arithmetic.flushes) if type.kind == FLOAT else a == b
            for type, (a, b) in zip(types, parts, strict=True)
        )
        return wanted.is_poison | (got.is_poison == 0) & agree
    if root.op in _NARROW and root.args[0].type is F16:
        wanted, got = (Value(value.bits & 0xFFFF, value.poison) for value in (wanted, got))
    count = 1 if root.flags & LOW_ONLY else root.type.dwords
    size = count if all(poison is wanted.poison[0] for poison in wanted.poison) else 1  # dwords to compare at once
    return all_of(
        wanted.poison[at]
        | (any_of(got.poison[at : at + size]) == 0)
        & arithmetic.same(*[value.bits >> 32 * at & (1 << 32 * size) - 1 for value in (wanted, got)])
        for at in range(0, count, size)
    )


def _floats_agree(root: Expression, type: Type, wanted: Number, got: Number, flushes: bool) -> Number:
    if flushes and type is F32:
        wanted, got = flushed(wanted, type), flushed(got, type)
    ulps = 0
    if root.op in _ROUGH or root.flags & (AFN | REASSOC):
        ulps = 1 << max(MANTISSA_BITS[type] + 1 - _ROUGH_BITS, 5)
        if root.op in ("sin", "cos"):  # the rounding of the angle makes an error that does not shrink with the value
            ulps = choose(wanted & type.mask >> 1 < rounded(2**-4, type), 8 * ulps, ulps)
    elif root.op in _CLOSE or root.flags & (ULP1 | ULP2 | ARCP):
        ulps = _CLOSE_ULPS
    is_close = abs(wanted - got) <= ulps if root.op in _ROUGH or ulps else wanted == got
    if root.flags & NSZ:
        is_close |= (wanted | got) & type.mask >> 1 == 0
    return choose(is_nan(wanted, type) | is_nan(got, type), is_nan(wanted, type) & is_nan(got, type), is_close)
