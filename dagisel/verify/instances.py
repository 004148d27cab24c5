"""Nodes that a rule's pattern matches, with edge and random values for their variables, or with a solver's."""

from random import Random
from typing import Final, NamedTuple

from dagisel.dag.bits import TRANSFERS, may_be_poison
from dagisel.dag.graph import LEGAL_TYPES, Dag, shape_of
from dagisel.dag.match import literal_bits
from dagisel.dag.node import Node
from dagisel.ir.floats import MANTISSA_BITS, infinity_bits, rounded
from dagisel.ir.model import DIVERGENT, UNIFORM
from dagisel.ir.types import F16, FLOAT, I1, I32, INTEGER, Type, integer
from dagisel.prove.cases import Case, instantiate, levels_of, name_of
from dagisel.rules.parse import NUMBER, Rule, Term
from dagisel.verify.meaning import Value, allows, signature, whole_value

_MAKERS: Final = ("umul_wide", "smul_wide", "fadd", "fmul", "sitofp")
_WIDTHS: Final = (1, 5, 8, 15, 16, 20, 23, 24, 25, 31, 32, 33, 63)
_FLOATS: Final = (0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 2.0**31, 2.0**32, 2.0**63, 2.0**64, 88.7, 103.5, 126.5, 149.0)


class Choice(NamedTuple):
    """A variable of a counterexample, and what is known of it."""

    value: Value
    maybe: int
    signed_width: int
    level: int


class Instance(NamedTuple):
    root: Node
    named: dict[str, Node]  # the pattern's variables
    unknowns: list[Node]  # the leaves that take values
    constants: list[Node]


def integer_value(random: Random, width: int) -> int:
    choice = random.random()
    if choice < 0.3:
        return random.randint(0, width + 1) if choice < 0.2 else random.randint(-4, 4)
    if choice < 0.6:
        edge = random.choice((width, width - 1, width // 2, random.randint(0, width), random.randint(0, width)))
        return ((1 << edge) + random.randint(-2, 1)) * random.choice((1, 1, -1))
    if choice < 0.7:  # close to a tie, for a conversion that rounds
        top = random.randint(0, width)
        return (1 << top) + (random.choice((1, 3)) << top >> random.choice((8, 11, 24, 53))) + random.randint(-1, 1)
    return random.getrandbits(width if choice < 0.85 else random.randint(1, width))


def float_sample(random: Random, type: Type) -> int:
    mantissa, infinity = MANTISSA_BITS[type], infinity_bits(type)
    choice = random.random()
    if choice < 0.2:
        bits = random.choice((0, 0, 1, (1 << mantissa) - 1, 1 << mantissa, infinity - 1, infinity, infinity + 1))
        bits = bits if bits <= infinity else infinity | 1 << mantissa - 1
    elif choice < 0.4:
        bits = min(max(rounded(random.choice(_FLOATS), type) + random.choice((0, 0, 0, 1, -1)), 0), infinity)
    elif choice < 0.8:
        bits = rounded(2 ** random.uniform(-6, 6 if choice < 0.7 else 70), type)
        if choice < 0.5:  # close to a tie in a narrower type
            cut = max(1, mantissa - random.choice((7, 10, 23)))
            bits = min((bits >> cut << cut | 1 << cut - 1) + random.randint(-1, 1), infinity)
    else:
        bits = random.randrange(infinity)
    return bits | random.getrandbits(1) << type.bits - 1


def value_for(random: Random, type: Type, others: list[tuple[Type, int]], is_packed: bool = False) -> int:
    """Some values are next to, or the complement of, one that is already there."""
    alike = [bits for kind, bits in others if kind is type]
    if alike and random.random() < 0.2:
        bits = random.choice(alike)
        related = (bits, bits ^ 1 << type.bits - 1) if type.kind == FLOAT else (bits, bits + 1, bits - 1, ~bits, -bits)
        return random.choice(related) & type.mask
    if is_packed:
        halves = [float_sample(random, F16) if random.getrandbits(1) else integer_value(random, 16) for _ in "lh"]
        return halves[0] & 0xFFFF | (halves[1] & 0xFFFF) << 16
    return float_sample(random, type) if type.kind == FLOAT else integer_value(random, type.bits) & type.mask


def draw(random: Random, instance: Instance) -> dict[Node, Value]:
    known = [(node.type, node.bits) for node in instance.constants]
    values = {}
    for node in instance.unknowns:
        bits = value_for(random, node.type, known, instance.root.op.startswith("packed."))
        bits = node.maybe if node.type.kind == INTEGER and random.random() < 0.05 else bits & node.maybe
        values[node] = whole_value(bits, node.type)
        known.append((node.type, bits))
    return values


class Maker:
    """Makes one instance of a case. It picks constants and what is known of each variable, blind to the guards."""

    def __init__(self, random: Random, dag: Dag, rule: Rule, case: Case) -> None:
        self.random = random
        self.dag = dag
        self.rule = rule
        self.case = case
        self.named: dict[str, Node] = {}
        self.unknowns: list[Node] = []
        self.constants: list[Node] = []
        self.made: dict[tuple[object, ...], Node] = {}
        terms = [term for guard in rule.guards for term in guard.walk()]
        self.levels = levels_of(rule.pattern)
        self.guarded = {term.name for term in terms}
        self.limits = [int(term.number) for term in terms if term.kind == NUMBER and 1 <= term.number <= 64]

    def instance(self) -> Instance:
        def operation(term: Term, type: Type, args: tuple[Node, ...], flags: int) -> Node:
            return self.made.setdefault((term.name, type, args, flags), self.node(term.name, type, args, flags))

        root = instantiate(self.rule.pattern, self.case, self._leaf, operation, self.case.flags)
        if self.rule.instructions and not self.case.is_uniform:
            root.level = DIVERGENT
        return Instance(root, self.named, self.unknowns, self.constants)

    def node(self, op: str, type: Type, args: tuple[Node, ...], flags: int = 0) -> Node:
        node = self.dag.unique(op, type, args, max(arg.level for arg in args))
        node.flags, node.shape, node.uses = flags, shape_of(self.dag.rules, op, type, args), 1
        node.poison = may_be_poison(node)
        if op == "pair":
            node.maybe = args[0].maybe | args[1].maybe << args[0].type.bits
        elif op in TRANSFERS and type.kind == args[0].type.kind == INTEGER:
            node.maybe &= TRANSFERS[op](node, args[0].maybe, args[-1].maybe)
        return node

    def _leaf(self, term: Term, type: Type) -> Node:
        name = name_of(term)
        if term.kind == NUMBER:
            self.constants.append(self.dag.constant(type, literal_bits(term.number, type)))
            return self.constants[-1]
        if name not in self.named and name in self.case.constants:
            self.named[name] = self.dag.constant(type, self.constant(name, type))
            self.constants.append(self.named[name])
        elif name not in self.named and name in self.levels:
            self.named[name] = self.unknown(type, self.levels[name])
        elif name not in self.named:
            self.named[name] = self.variable(name, type)
        return self.named[name]

    def constant(self, name: str, type: Type) -> int:
        return value_for(self.random, type, [(node.type, node.bits) for node in self.constants])

    def unknown(self, type: Type, level: int | None = None) -> Node:
        if level is None:
            level = UNIFORM if self.case.is_uniform else self.random.choice((UNIFORM, DIVERGENT, DIVERGENT))
        self.unknowns.append(self.dag.unique("unknown", type, (), level))
        self.unknowns[-1].poison = type.kind == INTEGER
        return self.unknowns[-1]

    def made_by_something(self, type: Type, level: int | None = None) -> Node:
        """Some guards ask what made a value."""
        makers = [op for op in _MAKERS if allows(signature(op)[0], type) and type in LEGAL_TYPES]
        if not makers:
            return self.unknown(type, level)
        op = self.random.choice(makers)
        kinds = [I32 if letter in "wI" else type for letter in signature(op)[1:]]
        return self.node(op, type, tuple([self.unknown(kind, level) for kind in kinds]))

    def sign_extended(self, node: Node, width: int) -> Node:
        return self.node("ashr", node.type, (node, self.dag.constant(node.type, node.type.bits - width)))

    def variable(self, name: str, type: Type) -> Node:
        random, is_guarded = self.random, name in self.guarded
        if type.bits > 64:  # as legalization holds it
            half = integer(type.bits // 2)
            high = self.dag.constant(half, 0) if is_guarded and random.getrandbits(1) else self.variable("", half)
            return self.node("pair", type, (self.variable(name, half), high))
        if is_guarded and random.random() < 0.2:
            return self.made_by_something(type)
        node, choice = self.unknown(type), random.random()
        if not is_guarded or type.kind != INTEGER or type is I1 or choice < 0.1:
            return node
        width = min(random.choice((*_WIDTHS, type.bits - 1, random.randint(1, type.bits))), type.bits)
        if self.limits and random.getrandbits(1):  # as much as a guard allows
            width = min(random.choice(self.limits), type.bits)
        if choice < 0.55:
            node.maybe = (1 << width) - 1
        elif choice < 0.7:
            node.maybe &= random.choice((-1 << width, random.getrandbits(type.bits)))
        return node if choice < 0.7 else self.sign_extended(node, width)


class Replica(Maker):
    """Makes the instance that a solver has found. Only what made each variable is left to chance."""

    def __init__(self, random: Random, dag: Dag, rule: Rule, case: Case, choices: dict[str, Choice]) -> None:
        super().__init__(random, dag, rule, case)
        self.choices = choices
        self.values: dict[Node, Value] = {}

    def constant(self, name: str, type: Type) -> int:
        return int(self.choices[name].value.bits)

    def variable(self, name: str, type: Type) -> Node:
        return self._chosen(type, self.choices[name], name in self.guarded)

    def _chosen(self, type: Type, choice: Choice, is_guarded: bool) -> Node:
        (bits, poison), maybe, width, level = choice
        if type.bits > 64:
            half = integer(type.bits // 2)
            values = [
                Value(bits >> at * half.bits & half.mask, poison[at * half.dwords :][: half.dwords]) for at in (0, 1)
            ]
            halves = [Choice(values[at], maybe >> at * half.bits & half.mask, half.bits, level) for at in (0, 1)]
            return self.node("pair", type, tuple([self._chosen(half, each, False) for each in halves]))
        if width < type.bits:
            node = self.sign_extended(self.unknown(type, level), width)
        else:
            node = (self.made_by_something if is_guarded and self.random.getrandbits(1) else self.unknown)(type, level)
        node.maybe, self.values[node] = maybe, choice.value
        return node
