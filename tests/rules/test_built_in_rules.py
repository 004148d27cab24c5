"""Every built-in rule is proved, or run on every input, unless docs/rules.md lists it. Those are at least not wrong."""

import re
from fnmatch import fnmatch

import pytest
from mutate_rules import judge_mutants
from oracles import ROOT

from dagisel.rules.ruleset import every_built_in_rule
from dagisel.verify.rules import EXHAUSTIVE, PROVED, SAMPLED, UNCHECKED, RuleChecker

RULES = every_built_in_rule()
PARTS = 12


def listed(heading):
    """The names in the last column of a table of the manual."""
    table = (ROOT / "docs/rules.md").read_text().partition(f"| {heading} |")[2].partition("\n\n")[0]
    return [name for row in table.splitlines() for name in re.findall("`(.*?)`", row.rpartition(" | ")[2])]


LISTED = {SAMPLED: listed("Sampled"), UNCHECKED: listed("Not checked")}


def listed_as(rule):
    return next((grade for grade, names in LISTED.items() if any(fnmatch(rule.name, name) for name in names)), PROVED)


@pytest.mark.parametrize("part", range(PARTS))
def test_built_in_rules(part):
    usual, patient, hasty = RuleChecker(), RuleChecker(effort=5), RuleChecker(instances=12, effort=0.01)
    surprises = {}
    for stage, rule in RULES[part::PARTS]:
        expected = listed_as(rule)
        verdict = (usual if expected == PROVED else hasty).check(rule, stage)
        if (expected, verdict.grade) == (PROVED, SAMPLED):  # what the solver has done before sways its search a little
            verdict = patient.check(rule, stage)
        if verdict.grade.replace(EXHAUSTIVE, PROVED) != expected:
            surprises[rule.name] = verdict
    assert surprises == {}


def test_the_manual_lists_only_rules_that_exist():
    names = [name for each in LISTED.values() for name in each]
    assert names and [name for name in names if not any(fnmatch(rule.name, name) for _, rule in RULES)] == []


def test_mutants_are_refuted_or_proved():
    originals = [(stage, rule) for stage, rule in RULES if listed_as(rule) == PROVED and stage != "legalize"]
    grades = [verdict.grade for _, verdict in judge_mutants(originals, 25, seed=1)]
    assert set(grades) <= {PROVED, EXHAUSTIVE, "wrong"} and grades.count("wrong") > 12
