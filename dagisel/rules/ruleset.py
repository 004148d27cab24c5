"""The rules that hold for one chip, indexed by root operation. A rule is parsed when a node first has its outline."""

from functools import cache, lru_cache
from typing import Final

from dagisel.errors import RuleError
from dagisel.ir import intrinsics
from dagisel.ir.types import FLOAT, INTEGER, VECTOR, Type
from dagisel.isa.table import InstructionSet
from dagisel.rules.parse import (
    CONSTANT,
    INSTRUCTION,
    NUMBER,
    OPERATION,
    VARIABLE,
    Rule,
    RuleText,
    Term,
    expand_families,
    parse_rule,
    root_of,
    split_rules,
)
from dagisel.tables import line_of_row, read_text, worked_out

COMBINE: Final = "combine"
LEGALIZE: Final = "legalize"
SELECT: Final = "select"
STAGES: Final = (COMBINE, LEGALIZE, SELECT)

Candidate = tuple[Rule, Term]  # with one order of its pattern
# Enough to pass a rule over without parsing it: whether it takes every node of its types, and for each order of its
# pattern, the types of the root and the first operand and the operations of three operands. Empty stands for any.
Outline = tuple[bool, list[list[str]]]


class Shape:
    """What rules are looked up by, with what has been worked out from them. A rule set keeps one of each."""

    __slots__ = ("banks", "below", "op", "operand", "plan", "selections", "type")

    def __init__(self, op: str, type: Type, operand: Type, below: tuple[str, str, str]) -> None:
        self.op = op
        self.type = type
        self.operand = operand  # the first operand's type
        self.below = below  # three operands' operations
        self.plan: object = None  # the DAG's
        self.banks: tuple[bool, bool] | None = None
        self.selections: list[list[Candidate] | None] = [None, None]  # in VGPRs, and in SGPRs


def type_fits(term: Term, type: Type) -> bool:
    word = term.type_word
    if not word:
        return term.type is None or term.type is type
    if word == "float":
        return type.kind == FLOAT
    return type.kind == INTEGER and (word == "int" or type.bits >= 64 and type.bits & (type.bits - 1) == 0)


@cache
def built_in_rules(stage: str) -> list[RuleText]:
    path = f"targets/{stage}.rules"
    return split_rules(read_text(path), path)


def read_rule_file(path: str) -> tuple[RuleText, ...]:
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return tuple(split_rules(file.read(), path))
    except OSError as error:
        raise RuleError(f"cannot read the rules: {error.strerror}", path) from None


def _roots(source: RuleText) -> list[str]:
    root = root_of(source.text)
    return list(dict.fromkeys(expand_families(source._replace(text=root)))) if "," in root else [root]


@cache
def _built_in_index(stage: str) -> dict[str, list[RuleText]]:
    index: dict[str, list[RuleText]] = {}
    for source in built_in_rules(stage):
        for root in _roots(source):
            index.setdefault(root, []).append(source)
    return index


@cache
def built_in_roots(stage: str) -> frozenset[str]:
    return frozenset(worked_out(stage, lambda: list(_built_in_index(stage))))


def _needed_op(operand: Term) -> str:
    return operand.name if operand.kind == OPERATION else "const" if operand.kind in (CONSTANT, NUMBER) else ""


def _needs(pattern: Term) -> list[str]:
    types = ["" if term.type is None else term.type.name for term in [pattern, *pattern.args[:1]]]
    return [*types, *[_needed_op(arg) for arg in pattern.args[:3]]]


def _outline(rule: Rule) -> Outline:
    is_general = all(arg.kind == VARIABLE for arg in rule.pattern.args) and not rule.pattern.flags and not rule.guards
    return is_general, [_needs(order) for order in rule.orders()]


@cache
def outlined_rules(stage: str, op: str) -> list[tuple[RuleText, str, Outline]]:
    """The built-in rules for a root: the source of each, its text as a member of its family, and its outline."""

    def work() -> list[tuple[str, str, str, int, list[tuple[str, Outline]]]]:
        found = []
        for source in _built_in_index(stage)[op]:
            texts = [text for text in expand_families(source) if root_of(text) == op]
            members = [(text, _outline(parse_rule(source, text, 32))) for text in texts]
            found.append((source.name, source.text, source.file, source.line, members))
        return found

    rules = []
    for name, text, file, line, members in worked_out(f"{stage} {op}", work) if op in built_in_roots(stage) else []:
        source = RuleText(name, text, file, line)
        rules += [(source, member, outline) for member, outline in members]
    return rules


def intrinsic_rule(name: str) -> RuleText | None:
    """The selection rule that a row of the intrinsic table stands for, if it names instructions."""
    line = intrinsics.rows().get(name)
    becomes = line.split(None, 3)[3] if line else ""
    if not line or not becomes.startswith("("):
        return None
    for table in intrinsics.TABLES:
        if number := line_of_row(table, name):
            break
    operands, _, result = becomes.partition(" => ")
    return RuleText(
        name,
        f"({name}{operands[1:] if operands[1] == ':' else ' ' + operands[1:]} => {result}",
        table,
        number,
    )


def every_built_in_rule() -> list[tuple[str, RuleText]]:
    """Each with its stage."""
    rows = [(SELECT, rule) for rule in map(intrinsic_rule, intrinsics.rows()) if rule is not None]
    return [(stage, rule) for stage in STAGES for rule in built_in_rules(stage)] + rows


class _Entry:
    """A rule of a set."""

    def __init__(self, source: RuleText, text: str, outline: Outline, rule: Rule | None = None) -> None:
        self.source, self.text = source, text
        self.is_general, self.needs = outline
        self.rule = rule
        self.orders: list[Term] | None = None  # none at all if the chip lacks an instruction


class RuleSet:
    def __init__(self, isa: InstructionSet, wave_size: int, added: tuple[RuleText, ...], disabled: tuple[str, ...]):
        self.isa = isa
        self.wave_size = wave_size
        self.hidden = {source.name for source in added}.union(disabled)
        self.added = [
            parse_rule(source, text, wave_size)
            for source in added
            if source.name not in disabled
            for text in expand_families(source)
        ]
        self._entries: dict[tuple[str, str], list[_Entry]] = {}
        self._shapes: dict[tuple[str, Type, Type, str, str, str], Shape] = {}
        self.widths: dict[tuple[str, str], list[int]] = {}  # of each form and family of access

    def shape(self, op: str, type: Type, operand: Type, first: str = "", second: str = "", third: str = "") -> Shape:
        shape = self._shapes.get((op, type, operand, first, second, third))
        if shape is None:
            shape = Shape(op, type, operand, (first, second, third))
            if type.kind <= VECTOR and operand.kind <= VECTOR:  # other types end with their module
                self._shapes[op, type, operand, first, second, third] = shape
        return shape

    def _entries_for(self, stage: str, op: str) -> list[_Entry]:
        entries = self._entries.get((stage, op))
        if entries is None:
            added = [rule for rule in self.added if rule.pattern.name == op and self.stage_of(rule) == stage]
            entries = [_Entry(rule.source, "", _outline(rule), rule) for rule in added]
            for source, text, outline in outlined_rules(stage, op):
                if source.name not in self.hidden:
                    entries.append(_Entry(source, text, outline))
            if stage == SELECT and (row := intrinsic_rule(op)) and row.name not in self.hidden:
                rules = [parse_rule(row, text, self.wave_size) for text in expand_families(row)]
                entries += [_Entry(row, "", _outline(rule), rule) for rule in rules]
            self._entries[stage, op] = entries
        return entries

    def _parsed(self, entry: _Entry) -> Rule:
        rule = entry.rule
        if rule is None:
            rule = entry.rule = parse_rule(entry.source, entry.text, self.wave_size)
        return rule

    def parse_all(self, stage: str, op: str) -> list[Rule]:
        """Every rule for this root, a user's first, whether or not the chip has its instructions."""
        return [self._parsed(entry) for entry in self._entries_for(stage, op)]

    def stage_of(self, added: Rule) -> str:
        if added.instructions:
            return SELECT
        return LEGALIZE if any(source.name == added.name for source in built_in_rules(LEGALIZE)) else COMBINE

    def candidates(self, stage: str, shape: Shape, only_general: bool = False) -> list[Candidate]:
        """The rules whose patterns agree with a node as far as its shape shows."""
        type, operand_type = shape.type, shape.operand
        facts = [type.name, operand_type.name, *shape.below]
        found = []
        for entry in self._entries_for(stage, shape.op):
            for index, needs in enumerate(entry.needs if entry.is_general or not only_general else []):
                if _meets(needs, facts):
                    rule = self._parsed(entry)
                    if entry.orders is None:
                        entry.orders = rule.orders() if all(map(self.isa.get, rule.instructions)) else []
                    for pattern in entry.orders[index : index + 1]:
                        if type_fits(pattern, type) and (not pattern.args or type_fits(pattern.args[0], operand_type)):
                            found.append((rule, pattern))
        return found

    def makes_scalar(self, rule: Rule) -> bool:
        """Whether a selection rule's result is uniform by construction."""
        last = next(term for _, term in reversed(rule.steps) if term.kind == INSTRUCTION)
        results = self.isa[last.name].results
        return not results or results[0].kind == "s"

    def banks(self, shape: Shape) -> tuple[bool, bool]:
        """Whether some rule selects every node of this operation and type, and whether a scalar one does."""
        if shape.banks is None:
            general = [rule for rule, _ in self.candidates(SELECT, shape, only_general=True)]
            shape.banks = bool(general), any(map(self.makes_scalar, general))
        return shape.banks

    def selections(self, shape: Shape, is_scalar: bool) -> list[Candidate]:
        """The selection rules for one bank, or failing any, for the other."""
        found = shape.selections[is_scalar]
        if found is None:
            every = self.candidates(SELECT, shape)
            suited = [entry for entry in every if self.makes_scalar(entry[0]) == is_scalar]
            found = shape.selections[is_scalar] = suited or every
        return found


def _meets(needs: list[str], facts: list[str]) -> bool:
    for need, fact in zip(needs, facts):  # noqa: SIM110 (a generator is slower)
        if need and need != fact:
            return False
    return True


@lru_cache(maxsize=32)
def rule_set(isa: InstructionSet, wave_size: int, added: tuple[RuleText, ...], disabled: tuple[str, ...]) -> RuleSet:
    return RuleSet(isa, wave_size, added, disabled)
