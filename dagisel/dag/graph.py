"""A function's DAG, and the making of nodes: folded, shared and combined, and in legalization made legal too.

Each node belongs to a block, and is reused wherever its block dominates.

Where MODE varies, the function's code is cut into *epochs*, numbered from 1 in layout order, in each of which MODE
stands still. A node that reads MODE carries its epoch, and is never reused, moved or folded into another.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from dagisel.dag.bits import TRANSFERS, may_be_poison, up_to
from dagisel.dag.match import Match, bind, literal_bits
from dagisel.dag.node import Node
from dagisel.ir.model import DIVERGENT, IN_VGPR, UNIFORM, Block, Function, Unsupported, Value
from dagisel.ir.types import F16, F32, F64, FLOAT, I1, I32, I64, INTEGER, VOID, Type, integer
from dagisel.rules.meaning import fold
from dagisel.rules.operations import BOOLEAN_RESULT, FREE, SWAPPED, TWINS, having
from dagisel.rules.parse import NUMBER, OPERATION, VARIABLE, Rule, Term
from dagisel.rules.ruleset import COMBINE, LEGALIZE, Candidate, RuleSet, Shape
from dagisel.target.subtarget import Subtarget

LEGAL_TYPES: Final = frozenset((I1, I32, I64, F16, F32, F64))
_CASTS: Final = ("zext", "sext", "trunc", "fpext", "fptrunc")
_IGNORES_MODE: Final = FREE | having("bits")
_NAMING: Final = FREE - {"vector"} | {"scalar"}  # each is made by a method of its own
_DEEPEST_COMBINE: Final = 24  # rewrites within rewrites; past it nodes stay as they are
_DEEPEST_EXPANSION: Final = 80

Legalizer = Callable[["Dag", str, Type, tuple[Node, ...], int], Node]
Sieve = Callable[[Value, list[Candidate]], list[Candidate]]  # leaves the rules that may apply to a value
Key = tuple[str, Type, tuple[Node, ...], int, int]  # operation, type, operands, flags and epoch


def shape_of(rules: RuleSet, op: str, type: Type, args: tuple[Node, ...]) -> Shape:
    count = len(args)
    if count == 0:
        return rules.shape(op, type, VOID)
    first = args[0]
    return rules.shape(op, type, first.type, first.op, args[1].op if count > 1 else "", args[2].op if count > 2 else "")


def reads_mode(op: str, type: Type, operand: Type) -> bool:
    if op in _IGNORES_MODE:
        return False
    return type.scalar.kind == FLOAT or operand.scalar.kind == FLOAT or op.startswith(("packed.", "amdgcn."))


class Plan:
    """What to do with nodes of one shape."""

    __slots__ = ("combines", "expansions", "least_level", "legal", "transfer", "twin")

    def __init__(self, rules: RuleSet, shape: Shape) -> None:
        op, type, operand_type = shape.op, shape.type, shape.operand
        legal_types = type in LEGAL_TYPES and operand_type in LEGAL_TYPES
        selectable, scalar = rules.banks(shape) if legal_types else (False, False)
        self.twin = TWINS.get(op, "") if selectable else ""
        self.legal = selectable or op == "freeze"
        self.least_level = IN_VGPR if selectable and not scalar else UNIFORM
        self.combines = rules.candidates(COMBINE, shape) if legal_types else []
        self.expansions = [] if selectable or type.count else rules.candidates(LEGALIZE, shape)
        self.transfer = TRANSFERS.get(op) if type.kind == INTEGER and operand_type.kind == INTEGER else None


class Dag:
    def __init__(self, function: Function, subtarget: Subtarget, rules: RuleSet) -> None:
        self.function = function
        self.subtarget = subtarget
        self.rules = rules
        self.legalizer: Legalizer | None = None  # from the legalize pass on
        self.combining = False  # from the combine pass on
        self.varying = IN_VGPR if subtarget.single_lane else DIVERGENT
        self.nodes: list[list[Node]] = [[] for _ in function.blocks]  # operands before users
        self.roots: list[Node] = []  # those with effects
        self.conditions: dict[Block, Node] = {}  # true sends lanes to the earlier target
        self.edges: dict[tuple[Block, Block], list[tuple[Node, Node]]] = {}  # each phi with its value on that edge
        self.rewrites: list[tuple[Value, Rule]] | None = None  # kept when someone will ask
        self.sieve: Sieve | None = None  # of the combining and the selection rules, to bisect
        self.twins: dict[Node, Node] = {}  # each carry's sum
        self.merged_into: dict[Node, Node] = {}  # the access that stands for each merged one
        self.block = function.blocks[0]
        self.epoch = int(subtarget.mode_varies)  # of the code being built; 0 throughout if MODE does not vary
        self.first_epochs = [0] * len(function.blocks)
        self.last_epochs = [0] * len(function.blocks)
        self.source = Value("entry", VOID)
        self.none = Node("none", VOID, (), UNIFORM, self.block, self.source)  # an operand that is left out
        self.low_halves: list[tuple[Node, Node]] = []  # 64-bit nodes, each with what a rule made of its `trunc`
        self._made: dict[object, Node] = {}
        self._dwords: dict[int, Node] = {}
        self._constants: dict[Type, dict[int, Node]] = {I32: self._dwords}
        self._depth = 0

    def take_nodes(self) -> list[list[Node]]:
        """Leaves the blocks empty, for a pass that makes every node again."""
        old, self.nodes = self.nodes, [[] for _ in self.nodes]
        self.forget_nodes()
        self.block = self.function.blocks[0]
        self.epoch = int(self.subtarget.mode_varies)
        return old

    def forget_nodes(self) -> None:
        """From here on, only the nodes that are made next are shared. The others may be dead, or stand later."""
        self._made = {}

    def incoming(self) -> dict[Node, list[Node]]:
        """Each phi's values."""
        values: dict[Node, list[Node]] = {}
        for moves in self.edges.values():
            for phi, value in moves:
                values.setdefault(phi, []).append(value)
        return values

    def prune(self) -> None:
        """Counts each node's users among those that an effect or a branch needs, and drops the nodes that have none."""
        incoming = self.incoming()
        pending = [*self.roots, *self.conditions.values()]
        while pending:
            node = pending.pop()
            node.uses += 1
            if node.uses == 1:
                for arg in node.args:
                    if arg.uses:
                        arg.uses += 1
                    else:
                        pending.append(arg)
                if node.op == "phi":
                    pending += incoming.get(node, ())
        self.nodes = [[node for node in nodes if node.uses] for nodes in self.nodes]

    def recount(self) -> None:
        for nodes in self.nodes:
            for node in nodes:
                node.uses = 0
        self.prune()

    def constant(self, type: Type, bits: int) -> Node:
        bits &= type.mask
        known = self._constants.get(type) or self._constants.setdefault(type, {})
        node = known.get(bits)
        if node is None:
            node = known[bits] = Node("const", type, (), UNIFORM, self.none.block, self.source)
            node.bits = node.maybe = bits
        return node

    def i32(self, bits: int) -> Node:
        return self._dwords.get(bits) or self.constant(I32, bits)

    def unique(self, op: str, type: Type, args: tuple[Node, ...], level: int, block: Block | None = None) -> Node:
        """A node that is never merged with another, nor moved to another block."""
        node = Node(op, type, args, level, block or self.block, self.source)
        self.nodes[node.block.index].append(node)
        return node

    def effect(self, op: str, type: Type, args: tuple[Node, ...], level: int) -> Node:
        """A unique node that stays even if nothing uses it."""
        self.roots.append(self.unique(op, type, args, level))
        return self.roots[-1]

    def is_available(self, node: Node) -> bool:
        home, here = node.block, self.block
        return home is here or home.dominates(here) and (home.loop is None or here.index <= home.loop.last)

    def plain(self, op: str, type: Type, args: tuple[Node, ...], maybe: int = -1, flags: int = 0) -> Node:
        """A node that no rule rewrites: one that only names registers, or stands for a value of an illegal type."""
        key: object = (op, type, args, flags, 0)
        node = self._made.get(key)
        if node is None or not self.is_available(node):
            node = self._made[key] = self._place(op, type, args, flags, UNIFORM)
            node.maybe &= maybe
        return node

    def change(self, node: Node, op: str, args: tuple[Node, ...]) -> None:
        """Works a node's value out in another legal way. The caller sees to the counts of uses."""
        node.op, node.args, node.flags, node.shape = op, args, 0, shape_of(self.rules, op, node.type, args)

    def _place(self, op: str, type: Type, args: tuple[Node, ...], flags: int, level: int) -> Node:
        for arg in args:
            level |= arg.level
        node = Node(op, type, args, level, self.block, self.source)
        node.flags, node.is_pure = flags, True
        node.poison = may_be_poison(node)
        self.nodes[self.block.index].append(node)
        return node

    def binary(self, op: str, left: Node, right: Node | int) -> Node:
        other = self.constant(left.type, right) if isinstance(right, int) else right
        return self.node(op, I1 if op in BOOLEAN_RESULT else left.type, (left, other))

    def in_either_order(self, op: str, left: Node, right: Node, flags: int) -> Node:
        """A commutative operation, with its operands swapped if that finds a node that exists."""
        is_known = (op, left.type, (right, left), flags, 0) in self._made
        return self.node(op, left.type, (right, left) if is_known else (left, right), flags)

    def select(self, condition: Node, if_true: Node, if_false: Node) -> Node:
        return self.node("select", if_true.type, (condition, if_true, if_false))

    def node(self, op: str, type: Type, args: tuple[Node, ...], flags: int = 0) -> Node:
        """A node that has the value of this pure operation. In legalization it is legal, or a composite of such."""
        first = args[0]
        epoch = self.epoch if self.epoch and reads_mode(op, type, first.type) else 0
        if first.op == "const":
            if args[-1].op == "const" and args[len(args) // 2].op == "const":
                is_folded = self.combining and not epoch and all(arg.op == "const" for arg in args)
                bits = fold(op, type, first.type, [arg.bits for arg in args]) if is_folded else None
                if bits is not None:
                    return self.constant(type, bits)
            elif op in SWAPPED and args[1].op != "const":
                return self.node(SWAPPED[op], type, (args[1], first, *args[2:]), flags)
        key: object = (op, type, args, flags, epoch)  # as a `Key`, mypyc would build it again for each use
        node = self._made.get(key)
        if node is not None and (node.block is self.block or self.is_available(node)):
            return node
        shape = shape_of(self.rules, op, type, args)
        plan = shape.plan
        if not isinstance(plan, Plan):
            plan = shape.plan = Plan(self.rules, shape)
        node = None
        if plan.combines and self.combining and self._depth < _DEEPEST_COMBINE:
            combines = plan.combines if self.sieve is None else self.sieve(self.source, plan.combines)
            node = self._rewrite(combines, type, args, flags)
            if node is not None and op == "trunc":
                self.low_halves.append((first, node))
        if node is None:
            if plan.legal or self.legalizer is None:
                twin = self._twin(plan.twin, args) if plan.twin and self.legalizer is not None else None
                node = self._place(op, type, args, flags, plan.least_level)
                if twin is not None:
                    self.twins[node] = twin
                node.epoch = epoch
                node.shape = None if op == "freeze" else shape
                if plan.transfer is not None:
                    node.maybe &= plan.transfer(node, first.maybe, args[-1].maybe)
                    if not node.maybe and self.combining:
                        node = self.constant(type, 0)
            else:
                node = self.legalizer(self, op, type, args, flags)
        self._made[key] = node
        return node

    def _twin(self, op: str, args: tuple[Node, ...]) -> Node | None:
        """The value that goes with a carry. It is made first, so that one instruction in its place can give both."""
        type = I64 if args[2].type is I64 else args[0].type
        twin = self.node(op, type, args)
        return twin if all(arg.op == "const" or arg in twin.args for arg in args) else None

    def expand(self, op: str, type: Type, args: tuple[Node, ...], flags: int) -> Node | None:
        """The result of the first legalizing rule that applies."""
        plan = shape_of(self.rules, op, type, args).plan
        if self._depth > _DEEPEST_EXPANSION:
            raise Unsupported(f"the rules for {op} on {type} expand without end", self.source)
        return self._rewrite(plan.expansions, type, args, flags) if isinstance(plan, Plan) else None

    def _rewrite(self, candidates: list[Candidate], type: Type, args: tuple[Node, ...], flags: int) -> Node | None:
        last = args[-1]
        for rule, pattern in candidates:
            if pattern.last_bit >= 0 and last.bits != pattern.last_bit:
                continue
            if pattern.ends_in_twins and last is not args[len(args) - 2]:
                continue
            bound = None if pattern.flags & ~flags else bind(rule, pattern, args, None, self.epoch)
            if bound is None:
                continue
            match = Match(bound, type, args[0].type, flags, self.subtarget)
            try:
                if not rule.guards or match.failed_guard(rule) is None:
                    return self.apply(rule, match)
            except (ValueError, LookupError) as error:
                if isinstance(error, LookupError) and rule not in self.rules.added:
                    raise
                raise rule.error(str(error)) from None
        return None

    def apply(self, rule: Rule, match: Match) -> Node:
        if self.rewrites is not None:
            self.rewrites.append((self.source, rule))
        self._depth += 1
        for names, term in rule.steps:
            result = self._build(term, match, match.type)
            if names:
                match.bound[names[0].index] = result
        self._depth -= 1
        if result.type is not match.type:
            raise ValueError(f"the result is {result.type}, but the pattern is {match.type}")
        return result

    def _build(self, term: Term, match: Match, expected: Type) -> Node:
        if term.kind == VARIABLE:
            node = match.node(term)
            return node if term.part < 0 else self.half(node, term.part)
        type = term.type or (_named_type(term.type_word, match) if term.type_word else None)
        if term.kind != OPERATION:
            type = type or expected
            return self.constant(type, literal_bits(term.number if term.kind == NUMBER else match.compute(term), type))
        # A literal takes its type from the operands beside it.
        op = term.name
        built = [self._build(arg, match, type or expected) if _has_type(arg) else None for arg in term.args]
        beside = next((node.type for node in built[op == "select" :] if node is not None), type or expected)
        args = tuple([node or self._build(term.args[at], match, beside) for at, node in enumerate(built)])
        if op == "at_most":
            return self.bounded(args[0], up_to(args[1].maybe))
        if op in _CASTS and args[0].type is type:
            return args[0]
        if op in _NAMING:
            return self._named(op, type or expected, args, 0)
        return self.node(op, type or (I1 if op in BOOLEAN_RESULT else beside), args, match.flags & term.flags)

    def can_remake(self, node: Node) -> bool:
        return node.is_pure and (node.shape is not None or node.op in _NAMING and node.op != "scalar")

    def remake(self, old: Node, args: tuple[Node, ...]) -> Node:
        """A pure node's operation, on other operands."""
        if old.op in _NAMING:
            return self._named(old.op, old.type, args, old.flags)
        return self.node(old.op, old.type, args, old.flags)

    def _named(self, op: str, type: Type, args: tuple[Node, ...], flags: int) -> Node:
        if op == "pair":
            return self.pair(args[0], args[1])
        if op == "word":
            return self.word(args[0], args[1].bits)
        if op == "bounded":
            return self.bounded(args[0], args[1].bits, flags)
        if op == "view":
            return self.view(type, args[0])
        return self.freeze(args[0]) if op == "freeze" else self.to_scalar(args[0])

    def view(self, type: Type, node: Node) -> Node:
        """The same registers as another type. Bits past the end of the narrower type are arbitrary."""
        if node.op == "view":
            node = node.args[0]
        if node.type is type:
            return node
        if node.op == "and" and type.bits < 32 and node.args[1].bits & type.mask == type.mask:
            return self.view(type, node.args[0])
        if node.op == "const" and type.bits <= 64:
            return self.constant(type, node.bits)
        return self.plain("view", type, (self.freeze(node) if type.kind == FLOAT else node,))

    def to_scalar(self, node: Node) -> Node:
        """A uniform dword, moved to an SGPR so that the scalar unit can go on with it."""
        if node.level != IN_VGPR:
            return node
        moved = self.plain("scalar", node.type, (node,), node.maybe)
        moved.level = UNIFORM
        return moved

    def bounded(self, node: Node, maybe: int, flags: int = 0) -> Node:
        """The promise that no other bits are set. It is not put on the node itself, which others may share."""
        if not node.maybe & ~maybe or node.type.bits > 64:
            return node
        return self.plain("bounded", node.type, (node, self.constant(node.type, maybe)), maybe & node.maybe, flags)

    def freeze(self, node: Node) -> Node:
        """Bits in place of poison. Rules move it towards the leaves, where it hides the least."""
        if not node.poison:
            return node
        if node.op == "vector" or node.op == "view" or node.op == "trunc" and node.type not in LEGAL_TYPES:
            return self.plain(node.op, node.type, tuple([self.freeze(arg) for arg in node.args]))
        if node.type.bits > 32 and node.type.kind == INTEGER:
            return self.pair(self.freeze(self.half(node, 0)), self.freeze(self.half(node, 1)))
        return self.node("freeze", node.type, (node,))

    def word(self, node: Node, index: int) -> Node:
        """One dword of a node that is in registers."""
        if node.op == "view":
            node = node.args[0]
        if node.op == "const":
            return self.i32(node.bits >> 32 * index)
        if node.op == "pair" or node.op == "vector":
            width = node.args[0].type.dwords
            return self.word(node.args[index // width], index % width)
        if node.type.dwords == 1:
            return self.view(I32, node)
        return self.plain("word", I32, (node, self.i32(index)), node.maybe >> 32 * index)

    def half(self, node: Node, index: int) -> Node:
        if node.type.bits == 64:
            return self.word(node, index)
        half = integer(node.type.bits // 2)
        if node.op == "const":
            return self.constant(half, node.bits >> half.bits * index)
        if node.op != "pair":
            raise ValueError(f"{node.type} has no halves")
        return node.args[index]

    def pair(self, low: Node, high: Node) -> Node:
        width = low.type.bits
        if low.type is not high.type or low.type.kind != INTEGER or width < 32:
            raise ValueError(f"{low.type} and {high.type} do not make a pair")
        type = I64 if width == 32 else integer(2 * width)
        if low.op == "const" and high.op == "const":
            return self.constant(type, low.bits | high.bits << width)
        if low.op == "word" and high.op == "word" and low.args[0] is high.args[0] and low.args[0].type.dwords == 2:
            if (low.args[1].bits, high.args[1].bits) == (0, 1):
                return self.view(I64, low.args[0])
        return self.plain("pair", type, (low, high), low.maybe | high.maybe << width)


def _has_type(term: Term) -> bool:
    return term.kind in (VARIABLE, OPERATION) or term.type is not None or term.type_word != ""


def _named_type(word: str, match: Match) -> Type:
    if word == "root":
        return match.type
    if word == "operand":
        return match.operand
    return integer(match.operand.bits // 2 if word == "half" else match.operand.bits)
