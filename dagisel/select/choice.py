"""Chooses the rule that selects a node: the first that matches, or for integers in VGPRs the one that costs least.

A rule costs the cycles of its instructions, less what the nodes that it folds would cost by themselves. Those may fold
others in turn, so a fold that spoils a better one gains nothing, and a tree is covered at its least cost:

    (add (xor (xor a b) c) (add d e))      is      v_xor3_b32 and v_add3_u32, and not two adds around a v_xad_u32
"""

from typing import Final

from dagisel.dag.graph import Sieve
from dagisel.dag.match import Match, bind
from dagisel.dag.node import Node
from dagisel.ir.model import LOW_ONLY, UNIFORM, Unsupported
from dagisel.ir.types import I32, I64, VOID
from dagisel.isa.costs import costs_of
from dagisel.isa.table import VALU
from dagisel.rules.parse import OPERATION, Rule, Term
from dagisel.rules.ruleset import Candidate, RuleSet
from dagisel.target.subtarget import Subtarget

_DEEPEST_COSTING: Final = 32  # below it, a node is taken to be one instruction
_CYCLE: Final = 60  # costs are in parts of a cycle, since a shared node's is divided among its users

Choice = tuple[Rule, Match]


class Chooser:
    def __init__(self, rules: RuleSet, subtarget: Subtarget) -> None:
        self.rules = rules
        self.subtarget = subtarget
        self.cheapest: dict[Node, tuple[int, Choice | None]] = {}
        self.cycles: dict[Rule, int] = {}
        self.sieve: Sieve | None = None

    def candidates(self, node: Node) -> list[Candidate]:
        assert node.shape is not None
        found = self.rules.selections(node.shape, node.level == UNIFORM)
        return found if self.sieve is None else self.sieve(node.source, found)

    def choose(self, node: Node) -> Choice:
        candidates = self.candidates(node)
        is_low_only = node.type is I64 and node.parts and node.parts[1] is None
        choice = None
        if (
            len(candidates) > 1
            and node.level
            and node.is_pure
            and (node.type is I32 or node.type is I64 and not is_low_only)
        ):
            choice = self._cheapest(node, 0)[1]
        else:
            flags = node.flags | (LOW_ONLY if is_low_only else 0)
            for rule, pattern in candidates:
                if (match := self._match(rule, pattern, node, flags)) is not None:
                    choice = rule, match
                    break
        if choice is None:
            from dagisel.dag.declined import why_no_rule

            account = why_no_rule(node, self.rules, self.subtarget)
            root = node.shape or node
            raise Unsupported(f"no rule selects {root.op} on {root.type}{account}", node.source)
        node.rule = choice[0]
        return choice

    def _match(self, rule: Rule, pattern: Term, node: Node, flags: int) -> Match | None:
        args = node.args
        bound = None if pattern.flags & ~flags else bind(rule, pattern, args, node, node.epoch)
        if bound is None:
            return None
        match = Match(bound, node.type, args[0].type if args else VOID, flags, self.subtarget)
        return match if not rule.guards or match.passes(rule) else None

    def _cheapest(self, node: Node, depth: int) -> tuple[int, Choice | None]:
        """The earlier rule wins a tie, and a user's rule always."""
        best = self.cheapest.get(node)
        if best is None:
            best = 0, None
            for rule, pattern in self.candidates(node):
                if (match := self._match(rule, pattern, node, node.flags)) is not None:
                    cost = self._cycles(rule) - self._saved(pattern, node, depth)
                    if node.type is I32 and rule.steps[-1][0]:  # it takes half of a pair, and often a move
                        cost += _CYCLE
                    if best[1] is None or cost < best[0]:
                        best = cost, (rule, match)
                    if rule in self.rules.added:
                        break
            self.cheapest[node] = best
        return best

    def _saved(self, pattern: Term, node: Node, depth: int) -> int:
        """Work on the scalar unit or in another block is no saving."""
        saved = 0
        for at, term in enumerate(pattern.args):
            if term.kind == OPERATION:
                inner = node.args[at]
                if inner.level and inner.block.loop is node.block.loop:
                    own = 0
                    if inner.shape is not None:
                        own = self._cheapest(inner, depth + 1)[0] if depth < _DEEPEST_COSTING else _CYCLE
                    saved += (own + self._saved(term, inner, depth + 1)) // max(inner.uses, 1)
        return saved

    def _cycles(self, rule: Rule) -> int:
        cycles = self.cycles.get(rule)
        if cycles is None:
            costs = costs_of(self.subtarget.chip)
            ops = [self.subtarget.isa[name] for name in rule.instructions]
            cycles = self.cycles[rule] = _CYCLE * sum([costs.of(op).pipe for op in ops if op.unit == VALU])
        return cycles
