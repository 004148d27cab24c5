"""The rules that hold for one chip, indexed by root operation. A rule is parsed when its root is first met."""

from functools import cache, lru_cache
from pathlib import Path
from typing import Final

from dagisel.errors import RuleError
from dagisel.ir import intrinsics
from dagisel.ir.types import FLOAT, INTEGER, Type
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
from dagisel.tables import ROOT, line_of_row

COMBINE: Final = "combine"
LEGALIZE: Final = "legalize"
SELECT: Final = "select"
STAGES: Final = (COMBINE, LEGALIZE, SELECT)

Shape = tuple[str, Type, Type, str, str, str]  # operation, type, first operand's type, and three operands' operations
Candidate = tuple[Rule, Term]  # with one order of its pattern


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
    return split_rules((ROOT / path).read_text(encoding="utf-8"), path)


def read_rule_file(path: str) -> tuple[RuleText, ...]:
    try:
        return tuple(split_rules(Path(path).read_text(encoding="utf-8-sig", errors="replace"), path))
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
        self._rules: dict[tuple[str, str], list[Candidate]] = {}
        self.plans: dict[Shape, object] = {}  # what the DAG and the selector have worked out for each shape
        self.widths: dict[tuple[str, str], list[int]] = {}  # of each form and family of access
        self.selections: dict[tuple[Shape, bool], list[Candidate]] = {}

    def parse_all(self, stage: str, op: str) -> list[Rule]:
        """Every rule for this root, a user's first, whether or not the chip has its instructions."""
        rules = [rule for rule in self.added if rule.pattern.name == op and self.stage_of(rule) == stage]
        sources = _built_in_index(stage).get(op, [])
        if stage == SELECT and (row := intrinsic_rule(op)):
            sources = [*sources, row]
        for source in sources:
            if source.name not in self.hidden:
                texts = [text for text in expand_families(source) if root_of(text) == op]
                rules += [parse_rule(source, text, self.wave_size) for text in texts]
        return rules

    def stage_of(self, added: Rule) -> str:
        if added.instructions:
            return SELECT
        return LEGALIZE if any(source.name == added.name for source in built_in_rules(LEGALIZE)) else COMBINE

    def candidates(self, stage: str, shape: Shape) -> list[Candidate]:
        """The rules whose patterns agree with a node as far as its shape shows."""
        op, type, operand_type = shape[:3]
        rules = self._rules.get((stage, op))
        if rules is None:
            usable = [rule for rule in self.parse_all(stage, op) if all(map(self.isa.get, rule.instructions))]
            rules = self._rules[stage, op] = [(rule, order) for rule in usable for order in rule.orders()]
        return [
            (rule, pattern)
            for rule, pattern in rules
            if type_fits(pattern, type)
            and (not pattern.args or type_fits(pattern.args[0], operand_type))
            and all(map(_may_match, pattern.args, shape[3:]))
        ]

    def makes_scalar(self, rule: Rule) -> bool:
        """Whether a selection rule's result is uniform by construction."""
        last = next(term for _, term in reversed(rule.steps) if term.kind == INSTRUCTION)
        results = self.isa[last.name].results
        return not results or results[0].kind == "s"

    def banks(self, shape: Shape) -> tuple[bool, bool]:
        """Whether some rule selects every node of this operation and type, and whether a scalar one does."""
        general = [
            rule
            for rule, pattern in self.candidates(SELECT, shape)
            if all(arg.kind == VARIABLE for arg in pattern.args) and not pattern.flags and not rule.guards
        ]
        return bool(general), any(map(self.makes_scalar, general))


def _may_match(term: Term, op: str) -> bool:
    if term.kind == OPERATION:
        return term.name == op
    return op == "const" or term.kind not in (CONSTANT, NUMBER)


@lru_cache(maxsize=32)
def rule_set(isa: InstructionSet, wave_size: int, added: tuple[RuleText, ...], disabled: tuple[str, ...]) -> RuleSet:
    return RuleSet(isa, wave_size, added, disabled)
