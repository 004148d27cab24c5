"""Goes through the rules for a node as the selector does, and says why each one declines."""

from functools import lru_cache
from typing import NamedTuple

from dagisel.dag.graph import shape_of
from dagisel.dag.match import Bindings, Match, is_outside_loop, match_operands
from dagisel.dag.node import Node
from dagisel.dag.payloads import MachineOp
from dagisel.dag.text import constant_text, flag_words, printable
from dagisel.ir.model import DIVERGENT, LOW_ONLY, UNIFORM
from dagisel.ir.types import I64, VOID
from dagisel.rules.operations import TWINS
from dagisel.rules.parse import CONSTANT, NUMBER, OPERATION, VARIABLE, WORD, Rule, Term
from dagisel.rules.ruleset import COMBINE, LEGALIZE, SELECT, RuleSet, type_fits
from dagisel.target.subtarget import Subtarget


class Refusal(NamedTuple):
    rule: Rule
    reason: str
    closeness: int  # 0: the operands have another shape; 1: the wrong unit; more: it nearly applied


def place_of(rule: Rule) -> str:
    return f"{printable(rule.source.file)}:{rule.source.line}"


def cite(rule: Rule) -> str:
    return f"{rule.name} ({place_of(rule)})"


# The page asks about every node of a function, and parsing the same rules again took a third of its time.
@lru_cache(maxsize=256)
def _rules_for(rules: RuleSet, stage: str, op: str) -> list[Rule]:
    return rules.parse_all(stage, op)


@lru_cache(maxsize=1024)
def _orders(rule: Rule) -> list[Term]:
    return rule.orders()


def _flags(node: Node) -> int:
    return node.flags | (LOW_ONLY if node.type is I64 and node.parts and node.parts[1] is None else 0)


def _mismatch(term: Term, node: Node, root: Node | None) -> tuple[int, str] | None:
    """Why an operand does not fit its part of a pattern. A difference of shape outweighs any other."""
    found = f"the constant {constant_text(node.type, node.bits)}" if node.op == "const" else node.op
    found = node.detail.name if isinstance(node.detail, MachineOp) else found
    if term.kind == OPERATION:
        if node.op != term.name or len(node.args) != len(term.args):
            return 0, f"it needs {term.name} as an operand, where there is {found}"
        if inner := _operand_mismatch(term, node, root):
            return inner
        if missing := term.flags & ~node.flags:
            return 3, f"the {node.op} lacks the flag {' '.join(flag_words(missing))}"
        if root is not None and node.uses > 1 and not term.shared:
            return 3, f"the {node.op} has {node.uses} uses, so folding it would repeat its work"
        if root is not None and is_outside_loop(node, root) and not term.invariant:
            return 3, f"the {node.op} is made before the loop, so folding it would repeat its work"
    elif term.kind == CONSTANT and node.op != "const":
        return 0, f"it needs a constant as an operand, where there is {found}"
    elif term.kind == NUMBER and not match_operands(Term(OPERATION, "").with_args([term]), (node,), [], None):
        return 0, f"it needs the constant {term.name} as an operand, where there is {found}"
    return None if type_fits(term, node.type) else (0, f"it does not take an operand of type {node.type}")


def _operand_mismatch(pattern: Term, node: Node, root: Node | None) -> tuple[int, str] | None:
    reasons = [_mismatch(term, arg, root) for term, arg in zip(pattern.args, node.args)]
    return min(filter(None, reasons), key=lambda found: found[0], default=None)


def _try_order(rule: Rule, pattern: Term, node: Node, subtarget: Subtarget) -> tuple[int, str] | None:
    root = node if rule.instructions else None  # only selection minds an inner node's other uses
    bound: Bindings = [None] * len(rule.variables)
    if not match_operands(pattern, node.args, bound, root, node.epoch):
        return _operand_mismatch(pattern, node, root) or (0, "it needs the same value in two places")
    if missing := pattern.flags & ~_flags(node):
        return 3, f"the {node.op} lacks the flag {' '.join(flag_words(missing))}"
    match = Match(bound, node.type, node.args[0].type if node.args else VOID, _flags(node), subtarget)
    guard = match.failed_guard(rule)
    if guard is None:
        return None
    return 4, f"its guard {guard} does not hold" + (" here" if guard.kind == WORD else _facts(guard, match))


def _facts(guard: Term, match: Match) -> str:
    facts = {}
    for term in guard.walk():
        if term.kind == VARIABLE:
            node = match.node(term)
            if node.op == "const":
                facts[term.name] = f"{term.name} is {constant_text(node.type, node.bits)}"
            elif guard.name in ("fits", "maybe"):
                facts[term.name] = f"{term.name} may need {node.maybe.bit_length()} bits"
    return f" ({', '.join(facts.values())})" if facts else ""


def matched_order(rule: Rule, node: Node, subtarget: Subtarget) -> Term | None:
    return next((order for order in _orders(rule) if _try_order(rule, order, node, subtarget) is None), None)


def _refusal(rule: Rule, node: Node, subtarget: Subtarget, wrong_unit: bool) -> Refusal | None:
    outcomes = [_try_order(rule, order, node, subtarget) for order in _orders(rule)]
    closest = None if None in outcomes else max(filter(None, outcomes), key=lambda found: found[0])
    if closest is not None and closest[0] == 0:
        return Refusal(rule, closest[1], 0)
    if wrong_unit:
        state = "uniform" if node.level == UNIFORM else "divergent" if node.level == DIVERGENT else "in a VGPR"
        unit = "vector" if node.level == UNIFORM else "scalar"
        return Refusal(rule, f"it is for the {unit} unit, and the value is {state}", 1)
    if lacking := [name for name in rule.instructions if subtarget.isa.get(name) is None]:
        return Refusal(rule, f"{subtarget.chip.name} has no {lacking[0]}", 2)
    return None if closest is None else Refusal(rule, closest[1], closest[0])


def try_rules(
    node: Node, rules: RuleSet, subtarget: Subtarget, stage: str = SELECT
) -> tuple[list[Refusal], Rule | None]:
    """The rules for the node's operation and type that decline, in order, and then the first that accepts."""
    if node.rule is not None and node.rule.pattern.name in TWINS and node.op not in TWINS:  # made with its carry
        return [], node.rule
    shape = node.shape or shape_of(rules, node.op, node.type, node.args)
    candidates = rules.candidates(stage, shape) if stage == SELECT else []
    is_scalar = node.level == UNIFORM
    has_suited = any(rules.makes_scalar(rule) == is_scalar for rule, _ in candidates)
    refusals: dict[str, Refusal] = {}
    for rule in _rules_for(rules, stage, shape.op):
        pattern = rule.pattern
        if not type_fits(pattern, shape.type) or len(pattern.args) != len(node.args):
            continue
        on_chip = all(map(rules.isa.get, rule.instructions))
        if stage != SELECT:
            wrong_unit = False
        elif on_chip:
            wrong_unit = has_suited and rules.makes_scalar(rule) != is_scalar
        else:
            wrong_unit = not is_scalar and rule.instructions[0].startswith(("s_", "v_s_")) and node.level == DIVERGENT
        refusal = _refusal(rule, node, subtarget, wrong_unit)
        if refusal is None and node.rule is not None and stage == SELECT and node.rule.source != rule.source:
            refusal = Refusal(rule, "it matches, but a later rule costs fewer cycles here", 5)
        if refusal is None:
            refusals.pop(rule.name, None)
            return list(refusals.values()), rule
        if rule.name not in refusals or refusal.closeness > refusals[rule.name].closeness:
            refusals[rule.name] = refusal
    return list(refusals.values()), None


def declined_combines(node: Node, rules: RuleSet, subtarget: Subtarget) -> list[Refusal]:
    """Of a node that is left as it is. None are given if one would apply now, as a later pass made or changed it."""
    refusals, accepted = try_rules(node, rules, subtarget, COMBINE)
    return [] if accepted else refusals


def refusal_lines(refusals: list[Refusal]) -> list[str]:
    """Near misses get a line each. Built-in rules for operands of another shape share one."""
    far = [r for r in refusals if not r.closeness and r.rule.source.file.startswith(("targets/", "intrinsics/"))]
    far = far if len(far) > 2 else []
    lines = [f"{cite(refusal.rule)} declined: {refusal.reason}." for refusal in refusals if refusal not in far]
    if far:
        lines.append(f"These need operands of another shape: {', '.join(refusal.rule.name for refusal in far)}.")
    return lines


def why_no_rule(node: Node, rules: RuleSet, subtarget: Subtarget) -> str:
    """Indented lines to follow the message of a failure to select or to legalize."""
    lines = []
    for stage in (SELECT, LEGALIZE):
        refusals, accepted = try_rules(node, rules, subtarget, stage)
        lines += refusal_lines(refusals)
        if accepted is not None and stage == SELECT:
            lines.append(f"{cite(accepted)} matches, but only a rule with no guard or inner pattern makes it legal.")
    if lines and subtarget.options.disable:
        lines.append(f"Turned off: {', '.join(subtarget.options.disable)}.")
    elif subtarget.options.disable:
        lines.append(f"No rule is left for it with {', '.join(subtarget.options.disable)} turned off.")
    return "".join(f"\n  {line}" for line in lines)
