"""Random nodes that a rule's pattern matches, and edge and random values for their variables."""

from random import Random
from typing import Final, NamedTuple

from dagisel.dag.bits import TRANSFERS
from dagisel.dag.graph import LEGAL_TYPES, Dag, shape_of
from dagisel.dag.match import literal_bits
from dagisel.dag.node import Node
from dagisel.ir.floats import MANTISSA_BITS, infinity_bits, rounded
from dagisel.ir.model import DIVERGENT, FLAGS, NSW, NUW, UNIFORM
from dagisel.ir.types import F16, FLOAT, I1, I32, I64, INTEGER, Type, integer
from dagisel.rules.parse import CONSTANT, NUMBER, OPERATION, WORD, Rule, Term
from dagisel.rules.ruleset import type_fits
from dagisel.verify.meaning import signature

_FIXED: Final = {"b": I1, "w": I32, "d": I64}
_KINDS: Final = {"I": (INTEGER,), "J": (INTEGER,), "F": (FLOAT,), "G": (FLOAT,)}
_WIDENS: Final = {"zext": True, "sext": True, "fpext": True, "trunc": False, "fptrunc": False}
_MAKERS: Final = ("umul_wide", "smul_wide", "fadd", "fmul", "sitofp")
_WIDTHS: Final = (1, 5, 8, 15, 16, 20, 23, 24, 25, 31, 32, 33, 63)
_FLOATS: Final = (0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 2.0**31, 2.0**32, 2.0**63, 2.0**64, 88.7, 103.5, 126.5, 149.0)


class Mismatch(Exception):
    """This choice of types does not fit the pattern."""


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


def draw(random: Random, instance: Instance) -> dict[Node, int]:
    known = [(node.type, node.bits) for node in instance.constants]
    values = {}
    for node in instance.unknowns:
        bits = value_for(random, node.type, known, instance.root.op.startswith("packed."))
        values[node] = node.maybe if node.type.kind == INTEGER and random.random() < 0.05 else bits & node.maybe
        known.append((node.type, values[node]))
    return values


class Maker:
    """Makes one instance. It picks types, constants, flags and what is known of each variable, blind to the guards."""

    def __init__(self, random: Random, dag: Dag, rule: Rule, types: list[Type], level: int | None) -> None:
        self.random = random
        self.dag = dag
        self.rule = rule
        self.types = types
        self.level = level  # of every variable; None picks one for each
        self.named: dict[str, Node] = {}
        self.unknowns: list[Node] = []
        self.constants: list[Node] = []
        terms = [term for guard in rule.guards for term in guard.walk()]
        self.guarded = {term.name for term in terms}
        self.limits = [int(term.number) for term in terms if term.kind == NUMBER and 1 <= term.number <= 64]

    def instance(self) -> Instance:
        random, pattern = self.random, self.rule.pattern
        flags = random.choice((0, 0, NSW, NUW)) if pattern.name in ("add", "sub", "mul", "shl") else 0
        for guard in self.rule.guards:
            for term in guard.walk():
                flags |= FLAGS.get(term.name, 0) if term.kind == WORD and random.getrandbits(1) else 0
        root = self._operation(pattern, self._choose(signature(pattern.name)[0], [pattern]), flags)
        return Instance(root, self.named, self.unknowns, self.constants)

    def _choose(self, letter: str, terms: list[Term]) -> Type:
        letters = [letter] + [signature(term.name)[0] for term in terms if term.kind == OPERATION]
        named = [term.type for term in terms if term.type is not None]
        fitting = [
            type
            for type in named[:1] or self.types
            if all(type_fits(term, type) for term in terms) and all(_allows(each, type) for each in letters)
        ]
        if not fitting:
            raise Mismatch
        return self.random.choice(fitting)

    def _operation(self, term: Term, type: Type, flags: int = 0) -> Node:
        result, *letters = list(signature(term.name))
        if len(letters) != len(term.args):
            raise ValueError(f"'{term.name}' takes {len(letters)} operands")
        if not _allows(result, type) or term.name == "pair" and type.bits < 64:
            raise Mismatch
        types = {result: type, "H": integer(max(type.bits // 2, 1))}
        for letter in letters:
            if letter not in types:
                sharing = [arg for arg, other in zip(term.args, letters, strict=True) if other == letter]
                types[letter] = self._choose(letter, sharing)
        operand, widens = types[letters[0]], _WIDENS.get(term.name.partition(".")[0])
        if widens is not None and (operand.bits == type.bits or widens != (operand.bits < type.bits)):
            raise Mismatch
        args = tuple([self._operand(arg, types[letter]) for arg, letter in zip(term.args, letters, strict=True)])
        return self._node(term.name, type, args, flags | term.flags)

    def _node(self, op: str, type: Type, args: tuple[Node, ...], flags: int = 0) -> Node:
        node = self.dag.unique(op, type, args, max(self.level or UNIFORM, *[arg.level for arg in args]))
        node.flags, node.shape, node.uses = flags, shape_of(op, type, args), 1
        if op == "pair":
            node.maybe = args[0].maybe | args[1].maybe << args[0].type.bits
        elif op in TRANSFERS and type.kind == args[0].type.kind == INTEGER:
            node.maybe &= TRANSFERS[op](node, args[0].maybe, args[-1].maybe)
        return node

    def _operand(self, term: Term, type: Type) -> Node:
        if not type_fits(term, type) or isinstance(term.number, float) and type.kind != FLOAT:
            raise Mismatch
        if term.kind == OPERATION:
            return self._operation(term, type)
        if term.kind == NUMBER:
            self.constants.append(self.dag.constant(type, literal_bits(term.number, type)))
            return self.constants[-1]
        name = term.name if term.name != "_" else f"_{term.index}"
        if name not in self.named:
            if term.kind == CONSTANT or "constant" in self.guarded and self.random.getrandbits(1):
                known = [(node.type, node.bits) for node in self.constants]
                self.constants.append(self.dag.constant(type, value_for(self.random, type, known)))
                self.named[name] = self.constants[-1]
            else:
                self.named[name] = self._variable(type, name in self.guarded)
        if self.named[name].type is not type:
            raise Mismatch
        return self.named[name]

    def _variable(self, type: Type, is_guarded: bool) -> Node:
        random = self.random
        if type.bits > 64:  # as legalization holds it
            half = integer(type.bits // 2)
            high = self.dag.constant(half, 0) if is_guarded and random.getrandbits(1) else self._variable(half, False)
            return self._node("pair", type, (self._variable(half, is_guarded), high))
        if is_guarded and random.random() < 0.2:  # some guards ask what made a value
            makers = [op for op in _MAKERS if _allows(signature(op)[0], type) and type in LEGAL_TYPES]
            if makers:
                op = random.choice(makers)
                kinds = [I32 if letter in "wI" else type for letter in signature(op)[1:]]
                return self._node(op, type, tuple([self._variable(kind, False) for kind in kinds]))
        level = random.choice((UNIFORM, DIVERGENT)) if self.level is None else self.level
        node = self.dag.unique("unknown", type, (), level)
        self.unknowns.append(node)
        choice = random.random()
        if not is_guarded or type.kind != INTEGER or type is I1 or choice < 0.1:
            return node
        width = min(random.choice((*_WIDTHS, type.bits - 1, random.randint(1, type.bits))), type.bits)
        if self.limits and random.getrandbits(1):  # as much as a guard allows
            width = min(random.choice(self.limits), type.bits)
        if choice < 0.55:
            node.maybe = (1 << width) - 1
        elif choice < 0.7:
            node.maybe &= random.choice((-1 << width, random.getrandbits(type.bits)))
        else:
            return self._node("ashr", type, (node, self.dag.constant(type, type.bits - width)))
        return node


def _allows(letter: str, type: Type) -> bool:
    return type is _FIXED[letter] if letter in _FIXED else type.kind in _KINDS.get(letter, (INTEGER, FLOAT))
