"""A rule's pattern and result with symbols for values, put through the compiler's own matcher, guards and builder."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from types import SimpleNamespace
from typing import Any, Final

from dagisel.dag.match import literal_bits
from dagisel.ir.model import DIVERGENT, UNIFORM
from dagisel.ir.types import FLOAT, I32, INTEGER, Type, integer
from dagisel.prove import reals
from dagisel.prove.cases import Case, instantiate, levels_of, name_of
from dagisel.prove.sources import EXTREMES, on_symbols
from dagisel.prove.symbols import (
    Number,
    Symbol,
    all_of,
    as_signed,
    bit_at,
    implies,
    make,
    merged,
    size_of,
    symbols_in,
    unknown,
)
from dagisel.rules.meaning import Meaning, compile_meaning
from dagisel.rules.operations import OPERATIONS
from dagisel.rules.parse import NUMBER, OPERATION, Rule, Term
from dagisel.verify.floats import is_denormal, is_signalling
from dagisel.verify.meaning import HALVES, Arithmetic, Evaluator, Value, whole_value

# What the guards that ask how a value was made say of it. dagisel/prove/known.py proves that of their code.
FACTS: Final[dict[str, Callable[[Number, Type], Number]]] = {
    "quiet": lambda bits, type: type.kind != FLOAT or is_signalling(bits, type) == 0,
    "normal": lambda bits, type: type.kind != FLOAT or is_denormal(bits, type) == 0,
}
# These guards run as they are. Any other guard on a node, and `inline`, may give either answer.
_RUN: Final = ("maybe", "fits", "signed", "constant", "divergent", "in_sgpr", "reciprocal")


def _arbitrary(seed: Number) -> Number:
    return make("arbitrary", (seed,), 0, (1 << 64) - 1)


@cache
def _on_reals(op: str) -> Meaning:
    return compile_meaning(op, reals.REAL_FUNCTIONS)


@cache
def integer_meanings() -> Any:
    module = on_symbols("dagisel.rules.meaning")
    module.INTEGER_FUNCTIONS.update(EXTREMES, arbitrary=_arbitrary)
    return module


class Algebra(Arithmetic):
    """Arithmetic on symbols."""

    arbitrary = staticmethod(_arbitrary)
    on_floats = staticmethod(_on_reals)
    real = staticmethod(reals.Real)

    def __init__(self, flushes: bool = False, rounding: Number = 0, quiets_nans: Number = 1) -> None:
        super().__init__(flushes, quiets_nans)
        self.rounding = rounding
        self.evaluate = integer_meanings().evaluate
        self.functions = integer_meanings().INTEGER_FUNCTIONS

    def round(self, exact: Any, type: Type, op: str) -> Number:
        traits = OPERATIONS[op].traits
        mode = reals.TOWARD_ZERO if "truncates" in traits else self.rounding
        return reals.rounded(exact, type, mode, next((trait for trait in traits if trait in ("close", "rough")), ""))

    def same(self, a: Number, b: Number) -> Number:
        """To prove it, it is enough to prove it of any one bit, and that is far easier where shifts vary."""
        varying = [s.op for s in symbols_in(a, b) if s.op == "float" or s.args and isinstance(s.args[-1], Symbol)]
        if sum(map(varying.count, ("shl", "shr"))) < 2 or {"mul", "div", "mod", "float"} & set(varying):
            return a == b
        index = unknown((max(size_of(a), size_of(b)) - 1).bit_length())
        return bit_at(a, index) == bit_at(b, index)


class Form:
    """Stands in for a node."""

    def __init__(self, op: str, type: Type, args: tuple[Form, ...] = (), flags: int = 0, bits: Number = 0) -> None:
        self.op = op
        self.type = type
        self.args = args
        self.flags = flags
        self.bits = bits
        self.maybe = bits if op == "const" else type.mask
        self.level: Number = UNIFORM
        self.signed_width: Number = type.bits  # of a variable
        self.uses = 1
        self.epoch = 0
        self.block = SimpleNamespace(loop=None)


def variable(type: Type, may_be_poison: bool = True) -> tuple[Form, Value, Number]:
    """One of which anything may be known, its value, and the condition that its known bits hold."""
    form, bits = Form("unknown", type), unknown(type.bits)
    if type.kind != INTEGER:
        return form, whole_value(bits, type), 1
    value = Value(bits, tuple([unknown(1) if may_be_poison else 0 for _ in range(type.dwords)]))
    form.maybe, form.signed_width = unknown(type.bits), 1 + unknown((type.bits - 1).bit_length())
    dwords = [[number >> 32 * at & 0xFFFFFFFF for number in (bits, form.maybe)] for at in range(type.dwords)]
    return form, value, all_of(poison | (a & b == a) for poison, (a, b) in zip(value.poison, dwords, strict=True))


def fits_signed(value: Value, type: Type, width: Number) -> Number:
    def fits() -> Number:
        number = as_signed(value.bits, type.bits)
        return width >= type.bits or width > 0 and (-1 << width - 1 <= number) & (number < 1 << width - 1)

    return value.is_poison | merged(fits)


class Generic:
    """The most general node that a rule's pattern matches in one case."""

    def __init__(self, rule: Rule, case: Case, wave_size: int = 32, may_be_poison: bool = True) -> None:
        self.rule = rule
        self.case = case
        self.wave_size = wave_size
        self.may_be_poison = may_be_poison
        self.named: dict[str, Form] = {}
        self.answers: dict[tuple[str, object], Number] = {}
        rounding = unknown(2) if case.rounds_any_way else 0
        self.evaluator = Evaluator({}, Algebra(case.flushes, rounding, self.answer("quiets_nans")))
        self.facts: list[Number] = []  # what the answers of guards say of the values
        self.narrow: set[Form] = set()  # the variables whose signed width a guard has asked for
        self._known_bits: dict[Form, Number] = {}  # each is a fact once something has asked
        self._literals: dict[tuple[Type, int], Form] = {}
        self._operations: dict[tuple[object, ...], Form] = {}
        self.root = instantiate(rule.pattern, case, self._leaf, self._operation, case.flags)

    def _leaf(self, term: Term, type: Type) -> Form:
        if term.kind == NUMBER:
            bits = literal_bits(term.number, type)
            return self._literals.setdefault((type, bits), Form("const", type, bits=bits))
        name = name_of(term)
        if name in self.case.constants and name not in self.named:
            self.named[name] = Form("const", type, bits=dict(self.case.fixed).get(name, unknown(type.bits)))
        elif name not in self.named:
            form, value, holds = variable(type, self.may_be_poison)
            is_uniform = self.case.is_uniform or levels_of(self.rule.pattern).get(name) == UNIFORM
            form.level = UNIFORM if is_uniform else unknown(1) * (1 + 2 * unknown(1))
            form.uses = 2
            self.named[name], self._known_bits[form] = form, holds
            self.evaluator.variables[form] = self.evaluator.values[form] = value
        return self.named[name]

    def _operation(self, term: Term, type: Type, args: tuple[Form, ...], flags: int) -> Form:
        form = self._operations.setdefault((term.name, type, args, flags), Form(term.name, type, args, flags))
        form.uses = 1 + term.shared
        for arg in args:
            form.level |= arg.level
        if term.name == "view" and type.kind == FLOAT:  # its operand was frozen when it was made
            self.facts.append(self.evaluator.value(args[0]).is_poison == 0)
        return form

    def ask_known_bits(self, form: Form) -> None:
        self.facts.append(self._known_bits.pop(form, 1))

    def has_known_bits(self, form: Form) -> bool:
        return form not in self._known_bits

    def answer(self, question: str, subject: object = None) -> Number:
        return self.answers.setdefault((question, subject), unknown(1))

    def __contains__(self, feature: str) -> bool:
        """As a subtarget's features."""
        case = self.case
        if feature == "wave64" or feature == "dynamic_rounding" and case.rounds_any_way:
            return self.wave_size == 64 or feature != "wave64"
        if feature == "denormals" and not case.flushes or feature == "ieee_denormals" and case.flushes:
            return not case.flushes
        if feature == "denormals" or feature == "ieee_denormals":
            return bool(self.answer("dynamic_denormals")) == case.flushes
        return feature not in _flag_names() and bool(self.answer(feature))

    def match(
        self, rule: Rule, pattern: Term, is_selected: bool = False, given: Sequence[Number] = ()
    ) -> tuple[Any, list[Number]]:
        """The match of any rule's pattern, and the conditions under which the rule applies."""
        code, root = on_symbols("dagisel.dag.match"), self.root
        bound: list[Form | None] = [None] * len(rule.variables)
        subtarget = SimpleNamespace(features=self, denormals_f16_f64=3, denormals_f32=0 if self.case.flushes else 3)
        match = _matching()(bound, root.type, root.args[0].type, root.flags, subtarget)
        match.generic = self
        if max(pattern.flags, 0) & ~root.flags or not code.type_fits(pattern, root.type):
            return match, [0]
        conditions = [merged(lambda: code.match_operands(pattern, root.args, bound, root if is_selected else None))]
        conditions = [*given, *conditions]
        for guard in rule.guards:
            if isinstance(conditions[-1], int) and not conditions[-1]:
                break
            conditions.append(merged(partial(_holds, match, guard), conditions))
        return match, conditions

    def guard(self, name: str, form: Form, n: Number) -> Number:
        code = on_symbols("dagisel.dag.match")
        self.ask_known_bits(form)
        if name in _RUN or form.op == "const" and name in ("sfits", *FACTS):
            return merged(lambda: code._ON_NODES[name](form, n))
        if name == "sfits":
            self.narrow.add(form)
            answer = form.signed_width <= n
            self.facts.append(form.signed_width <= form.type.bits)
            self.facts.append(implies(answer, fits_signed(self.evaluator.value(form), form.type, n)))
            return answer
        answer = self.answer(name, (form, n))
        if name in FACTS:
            self.facts.append(implies(answer, FACTS[name](self.evaluator.value(form).bits, form.type)))
        return answer

    def result(self, match: Any) -> Form:
        """Of a rule that makes nodes."""
        result: Form = _building()(self).apply(self.rule, match)
        return result


def _holds(match: Any, guard: Term) -> Number:
    return bool(match.compute(guard))


@cache
def _flag_names() -> frozenset[str]:
    return frozenset(on_symbols("dagisel.dag.match").FLAGS)


@cache
def _matching() -> Any:
    code = on_symbols("dagisel.dag.match")

    class SymbolicMatch(code.Match):  # type: ignore[name-defined,misc]
        def compute(self, term: Term) -> Number:
            if term.name in code._ON_NODES and term.args and term.kind != OPERATION:
                second = self.compute(term.args[1]) if len(term.args) > 1 else 0
                return self.generic.guard(term.name, self.node(term.args[0]), second)
            if term.name == "inline" and term.args:
                return self.generic.answer("inline", self.compute(term.args[0]))
            return merged(partial(super().compute, term))

    return SymbolicMatch


@cache
def _building() -> Any:
    class Builder(on_symbols("dagisel.dag.graph").Dag):  # type: ignore[misc]
        """Types a result's terms as the DAG does, but folds nothing."""

        def __init__(self, generic: Generic) -> None:
            self.generic = generic
            self.rewrites = None
            self._depth = 0

        def constant(self, type: Type, bits: Number) -> Form:
            return Form("const", type, bits=bits & type.mask)

        def node(self, op: str, type: Type, args: tuple[Form, ...], flags: int = 0) -> Form:
            form = Form(op, type, args, flags)
            form.maybe = self.generic.evaluator.value(form).bits  # the least that can be known
            return form

        def half(self, form: Form, index: int) -> Form:
            if form.type.bits < 64 or form.type.bits & form.type.bits - 1:
                raise ValueError(f"{form.type} has no halves")
            return self.node(HALVES[index], integer(form.type.bits // 2), (form,))

        def word(self, form: Form, index: int) -> Form:
            return self.node("word", I32, (form, self.constant(I32, index)))

        def pair(self, low: Form, high: Form) -> Form:
            return self.node("pair", integer(2 * low.type.bits), (low, high))

        def view(self, type: Type, form: Form) -> Form:
            return self.node("view", type, (form,))

        def freeze(self, form: Form) -> Form:
            return self.node("freeze", form.type, (form,))

        def to_scalar(self, form: Form) -> Form:
            return form

        def bounded(self, form: Form, maybe: Number, flags: int = 0) -> Form:
            for each in self.generic.named.values():
                self.generic.ask_known_bits(each)
            return self.node("bounded", form.type, (form, self.constant(form.type, maybe)))

    return Builder


def is_divergent(form: Form) -> Number:
    return form.level == DIVERGENT
