"""Proves what the compiler works out about values: the code of dag/bits.py, and the guards that ask what made one.

Each claim is a step of an induction over the DAG: if what is known of the operands holds, so does what is made of it.
"""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any, Final

from dagisel.dag.bits import TRANSFERS
from dagisel.ir.floats import float_bits
from dagisel.ir.types import F16, F32, F64, FLOAT, I1, I32, I64, Type, integer
from dagisel.prove.forms import FACTS, Algebra, Form, fits_signed, variable
from dagisel.prove.sources import on_symbols
from dagisel.prove.symbols import Number, all_of, as_signed, choose, merged, unknown
from dagisel.rules.operations import OPERATIONS, PACKED
from dagisel.verify.meaning import PROMISES_OF, Evaluator, allows, has_meaning, signature

_INTEGERS: Final = (I1, integer(8), I32, I64)
_FLOATS: Final = (F16, F32, F64)
_WIDENS: Final = {"zext": True, "sext": True, "fpext": True, "trunc": False, "fptrunc": False}

Claims = Iterator[tuple[str, Number]]  # each with the condition under which it is false


def types_of(op: str, choices: tuple[Type, ...]) -> Iterator[list[Type]]:
    """The result's and the operands'."""
    letters = signature(op)
    free = list(dict.fromkeys(letters.replace("H", "")))
    for picked in product(*[[type for type in choices if allows(letter, type)] for letter in free]):
        chosen = dict(zip(free, picked, strict=True))
        types = [chosen.get(letter) or integer(max(picked[0].bits // 2, 1)) for letter in letters]
        change = types[0].bits - types[1].bits
        if ("H" not in letters or types[0] is I64) and (op not in _WIDENS or change and _WIDENS[op] == (change > 0)):
            yield types


class Step:
    """A node on variables, some of which may be constants."""

    def __init__(self, op: str, types: list[Type], flags: int = 0, constant: int = -1) -> None:
        self.evaluator = Evaluator({}, Algebra())
        self.facts: list[Number] = []
        args = [
            Form("const", t, bits=unknown(t.bits)) if at == constant else self.variable(t)
            for at, t in enumerate(types[1:])
        ]
        self.node = Form(op, types[0], tuple(args), flags)
        self.name = (
            f"{op} on {', '.join(map(str, types))}"
            + f", flags {flags}" * (flags > 0)
            + f", constant {constant}" * (constant >= 0)
        )

    def variable(self, type: Type) -> Form:
        form, value, holds = variable(type)
        self.evaluator.values[form] = value
        self.facts.append(holds)
        return form


def _steps(op: str, choices: tuple[Type, ...]) -> Iterator[Step]:
    promises = [1 << at for at in range(8) if PROMISES_OF.get(op, 0) >> at & 1]
    for types in types_of(op, choices):
        for flags, constant in product((0, *promises), range(-1, len(types) - 1)):
            yield Step(op, types, flags, constant)


def _breaks_known_bits(step: Step, maybe: Number) -> Number:
    bits, poison = step.evaluator.value(step.node)
    wrong = [(poison[at] == 0) & ((bits & ~maybe) >> 32 * at & 0xFFFFFFFF != 0) for at in range(len(poison))]
    return all_of([*step.facts, all_of(each == 0 for each in wrong) == 0])


def transfer_claims(op: str, choices: tuple[Type, ...] = _INTEGERS) -> Claims:
    """Known bits, for each operation in TRANSFERS."""
    transfer, seen = on_symbols("dagisel.dag.bits").TRANSFERS[op], set()
    for step in _steps(op, choices):
        node = step.node
        maybe = merged(partial(transfer, node, node.args[0].maybe, node.args[-1].maybe))
        # A constant or a flag that the function does not look at makes a case of the first claim.
        if (shape := (node.type, *[arg.type for arg in node.args], _shape(maybe))) not in seen:
            seen.add(shape)
            if op == "ctpop":
                yield from _counts_by_halves(step)
            yield step.name, _breaks_known_bits(step, maybe)


def _counts_by_halves(step: Step) -> Claims:
    """Adds the fact that the operand has no more ones than it may have. That of each part follows from its halves'."""
    operand = step.node.args[0]
    value, lemmas = step.evaluator.value(operand), list[Number]()
    for size in (size for size in (4, 8, 16, 32, 64) if size <= operand.type.bits):
        halves, lemmas = lemmas, []
        for at in range(0, operand.type.bits, size):
            has, may_have = ((bits >> at & (1 << size) - 1).bit_count() for bits in (value.bits, operand.maybe))
            given = halves[2 * len(lemmas) :][:2] or step.facts
            lemmas.append(value.is_poison | (has <= may_have))
            yield f"{size} bits at {at} of {step.name}", all_of([*given, lemmas[-1] == 0])
    step.facts = lemmas or step.facts


def _shape(number: Number, known: dict[int, int] | None = None) -> Any:
    """The same for two expressions that differ only in their unknowns' names."""
    known = {} if known is None else known
    if isinstance(number, int):
        return str(number)
    if number.serial not in known:
        operands = tuple([_shape(arg, known) for arg in number.args])
        known[number.serial] = hash((number.op, number.high, operands or len(known)))
    return known[number.serial]


def _signs_make_no_difference(step: Step) -> Number:
    type, value = step.node.type, step.evaluator.value
    a, b = (as_signed(value(arg).bits, type.bits) for arg in step.node.args)
    return a * b & type.mask == value(step.node).bits


def signed_width_claims(choices: tuple[Type, ...] = _INTEGERS) -> Claims:
    """For every operation of which `signed_width` knows more than its known bits say, and for those bits."""
    code = on_symbols("dagisel.dag.bits")
    real = code.signed_width

    def width_of(node: Form) -> Number:
        code.signed_width = lambda arg, depth=0: arg.signed_width if arg.op == "unknown" else real(arg, depth)
        try:
            return merged(partial(real, node))
        finally:
            code.signed_width = real

    def claim(step: Step, *leaves: Form, lemma: Number = 1) -> tuple[str, Number]:
        value = step.evaluator.value
        facts = [lemma] + [
            fits_signed(value(leaf), leaf.type, leaf.signed_width) for leaf in leaves if leaf.op == "unknown"
        ]
        return f"signed width of {step.name}", all_of(
            [*facts, fits_signed(value(step.node), step.node.type, width_of(step.node)) == 0]
        )

    for type in choices:
        step = Step("freeze", [type, type])
        for node in (step.node.args[0], Form("const", type, bits=unknown(type.bits))):
            step.node = node
            yield f"{step.node.op} {type}", all_of([*step.facts, claim(step)[1]])
    for op in filter(has_meaning, OPERATIONS):
        for types in types_of(op, choices):
            for constant in (-1, 1):
                step = Step(op, types, constant=constant)
                # The node's own known bits are proved above, so here it has none.
                if not isinstance(width_of(step.node), int):
                    lemma = _signs_make_no_difference(step) if op == "mul" else 1
                    yield f"the signed form of {step.name}", lemma == 0
                    yield claim(step, *step.node.args, lemma=lemma)
                    break
    step = Step("pair", [I64, I32, I32])
    word, other = step.node.args
    high = Form("ashr", I32, (word, Form("const", I32, bits=unknown(32))))
    for low in (word, *[Form("ashr", I32, (shifted, step.variable(I32))) for shifted in (word, other)]):
        step.node = Form("pair", I64, (low, high))
        yield claim(step, word, other)


def guard_claims() -> Claims:
    """For each float operation of which a guard in FACTS says yes, and for `reciprocal`."""
    guards = on_symbols("dagisel.dag.match")._ON_NODES
    steps = [
        Step(op, types) for op in filter(has_meaning, OPERATIONS) for types in types_of(op, (I1, I32, I64, *_FLOATS))
    ]
    for type in _FLOATS:
        steps.append(Step("fneg", [type, type], constant=0))
        steps[-1].node, steps[-1].name = steps[-1].node.args[0], f"a constant {type}"
    for op in [PACKED + name for name in OPERATIONS if has_meaning(name) and set(signature(name)) == {"F"}]:
        step = Step(op, [I32] * len(signature(op)))
        half = choose(unknown(1), 16, 0)
        step.node = Form("view", F16, (Form("lshr", I32, (step.node, Form("const", I32, bits=half))),))
        step.facts = [step.evaluator.value(step.node.args[0]).is_poison == 0]
        step.facts += [bits == 0 for bits in step.evaluator.open_bits.values()]
        steps.append(step)
    for step, (name, fact) in product(steps, FACTS.items()):
        answer = merged(partial(guards[name], step.node, 0)) if step.node.type.kind == FLOAT else 0
        if not isinstance(answer, int) or answer:
            value = step.evaluator.value(step.node)
            is_false = (value.is_poison == 0) & (fact(value.bits, step.node.type) == 0)
            yield f"{name} of {step.name}", all_of([*step.facts, answer, is_false])
    for type in _FLOATS:
        number = Form("const", type, bits=unknown(type.bits))
        inverse = Form("const", type, bits=merged(partial(guards["reciprocal"], number, 0)))
        product_ = Evaluator({}, Algebra()).value(Form("fmul", type, (number, inverse))).bits
        yield f"reciprocal of {type}", (inverse.bits != 0) & (product_ != float_bits(1.0, type))


def every_claim() -> Claims:
    for op in TRANSFERS:
        yield from transfer_claims(op)
    yield from signed_width_claims()
    yield from guard_claims()
