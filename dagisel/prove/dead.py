"""Finds why a rule can never fire. It needs no solver, but finds more with one."""

from collections.abc import Callable, Iterable, Iterator
from difflib import get_close_matches
from functools import cache
from typing import Final

from dagisel.errors import RuleError
from dagisel.ir import intrinsics
from dagisel.ir.model import FLAGS
from dagisel.ir.types import I32, I64
from dagisel.isa.table import InstructionSet, instruction_set
from dagisel.prove.cases import Case, cases, guard_words, terms_after_pattern
from dagisel.prove.forms import Generic
from dagisel.prove.symbols import Inexpressible, Number, all_of, any_of, merged
from dagisel.rules.operations import OPERATIONS, PACKED
from dagisel.rules.parse import OPERATION, QUANTITIES, Rule, RuleText, expand_families, parse_rule, root_of
from dagisel.rules.ruleset import SELECT, STAGES, RuleSet, built_in_rules, rule_set
from dagisel.target.chips import CHIPS
from dagisel.target.subtarget import MODES
from dagisel.verify.meaning import NoMeaning

ALWAYS_WINS: Final = "comes first, and always wins"

IsImpossible = Callable[[Number], bool]


def is_plainly_false(condition: Number) -> bool:
    return isinstance(condition, int) and not condition


@cache
def _operations() -> frozenset[str]:
    roots = [root_of(text) for stage in STAGES for rule in built_in_rules(stage) for text in expand_families(rule)]
    by_rule = [name for name, row in intrinsics.rows().items() if " => " in row]
    return frozenset([*OPERATIONS, *roots, *by_rule])


def instruction_sets(rule: Rule) -> list[InstructionSet]:
    """Those of the chips that have its instructions, and the features that it plainly asks for."""
    features = {feature for chip in CHIPS.values() for feature in chip.features}
    wanted = {guard.name for guard in rule.guards if guard.name.lstrip("!") in features and not guard.args}
    chips = [chip for chip in CHIPS.values() if all((w.lstrip("!") in chip.features) != (w[0] == "!") for w in wanted)]
    return [isa for isa in map(instruction_set, chips) if all(map(isa.get, rule.instructions))]


def _unknown(what: str, name: str, known: Iterable[str]) -> str:
    near = ", ".join(get_close_matches(name, sorted(known)))
    return f"there is no {what} named {name}" + (f"; try {near}" if near else "")


def unknown_name(rule: Rule) -> str:
    for term in rule.pattern.walk():
        if term.kind == OPERATION and term.name not in _operations():
            return _unknown("operation", term.name, _operations())
    words = {*FLAGS, *MODES, *QUANTITIES, *[feature for chip in CHIPS.values() for feature in chip.features]}
    for word in guard_words(rule):
        if word not in words:
            return _unknown("feature, flag or variable", word, words.union(rule.variables))
    for term in terms_after_pattern(rule):
        if term.kind == OPERATION and term.name not in (*_operations(), "at_most", "neg", "scc"):
            if "_" not in term.name[:7] or term.name.startswith(PACKED):
                return _unknown("operation", term.name, _operations())
            names = {op.name for chip in CHIPS.values() for op in instruction_set(chip).all()}
            return _unknown("instruction or operation", term.name, names | _operations())
    return ""


def _earlier(rule: Rule, stage: str, rules: RuleSet) -> list[Rule]:
    """Those that are tried before it, wherever it is."""
    every = rules.parse_all(stage, rule.pattern.name)
    before = every[: next((at for at, other in enumerate(every) if other.source == rule.source), 0)]
    chips = instruction_sets(rule)
    return [
        other
        for other in before
        if all(isa.get(name) for isa in chips for name in other.instructions)
        and (stage != SELECT or rules.makes_scalar(other) == rules.makes_scalar(rule))
    ]


def _winners(generic: Generic, conditions: list[Number], earlier: list[Rule], stage: str) -> dict[str, Number]:
    """The condition under which each earlier rule takes the node."""
    wins: dict[str, Number] = {}
    for other in earlier:
        for pattern in other.orders():
            try:
                fires = merged(lambda: all_of(generic.match(other, pattern, stage == SELECT)[1]), conditions)  # noqa: B023
            except (ValueError, Inexpressible):  # it is not shown to win, and its own check finds any fault
                continue
            if not is_plainly_false(fires):
                wins[other.name] = wins.get(other.name, 0) | fires
    return wins


def _never_applies(rule: Rule, stage: str, rules: RuleSet, every: list[Case], is_impossible: IsImpossible) -> str:
    before, winners = _earlier(rule, stage, rules), set[str]()
    for case in every:
        # An integer in VGPRs goes to the cheapest rule, unless a user's takes it.
        is_by_cost = stage == SELECT and not case.is_uniform and case.types[rule.pattern] in (I32, I64)
        earlier = [other for other in before if not is_by_cost or other in rules.added]
        for wave_size in (32, 64) if "wave64" in guard_words(rule) else (32,):
            generic = Generic(rule, case, wave_size)
            conditions = generic.match(rule, rule.pattern)[1]
            if is_impossible(all_of([*conditions, *generic.facts])):
                continue
            wins = _winners(generic, conditions, earlier, stage)
            if not wins or not is_impossible(all_of([*conditions, *generic.facts, any_of(wins.values()) == 0])):
                return ""
            winners.update([name for name, fires in wins.items() if isinstance(fires, int)][:1] or wins)
    return f"{' or '.join(sorted(winners))} {ALWAYS_WINS}" if winners else "nothing satisfies its guards"


def rules_for(rule: Rule, added: tuple[RuleText, ...]) -> RuleSet:
    """On a chip that has its instructions, if any does."""
    return rule_set((instruction_sets(rule) or [instruction_set(CHIPS["gfx1100"])])[0], 32, added, ())


def _why_member_is_dead(rule: Rule, stage: str, added: tuple[RuleText, ...], is_impossible: IsImpossible) -> str:
    if reason := unknown_name(rule):
        return reason
    if not instruction_sets(rule):
        return "no chip has all its instructions and features"
    rules = rules_for(rule, added)
    stage = stage or rules.stage_of(rule)
    try:
        every = cases(rule, stage, stage == SELECT and rules.makes_scalar(rule))
        return _never_applies(rule, stage, rules, every, is_impossible) if every else "no node has its pattern's types"
    except (NoMeaning, Inexpressible):
        return ""
    except ValueError as error:
        raise rule.error(str(error)) from None


def why_dead(
    source: RuleText, stage: str, added: tuple[RuleText, ...], is_impossible: IsImpossible = is_plainly_false
) -> tuple[str, str]:
    """A reason and the member that it is about, or "". Earlier rules may take some of a family's members."""
    texts, outrun = expand_families(source), []
    for text in texts:
        reason = _why_member_is_dead(parse_rule(source, text, 32), stage, added, is_impossible)
        if reason.endswith(ALWAYS_WINS):
            outrun.append(reason)
        elif reason:
            return reason, text
    return outrun[0] if len(outrun) == len(texts) else "", texts[0]


def warnings_about(added: tuple[RuleText, ...]) -> Iterator[str]:
    """For each of a user's rules that can be seen, with no solver, never to fire."""
    try:
        rule_set(instruction_set(CHIPS["gfx1100"]), 32, added, ())
    except RuleError:  # a mistake of syntax, which the compilation reports
        return
    for source in added:
        try:
            reason = why_dead(source, "", added)[0]
        except RuleError as error:  # it stops a compilation only if it is tried
            reason = error.message.removeprefix(f"in {source.name}: ")
        if reason:
            yield f"{source.file}:{source.line}: warning: {source.name} can never be used: {reason}"
