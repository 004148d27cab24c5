"""Mutates built-in rules, and counts what `dagisel rules --verify` makes of the mutants.

    python tools/mutate_rules.py 500 [--seed N]

A mutant has one constant, operand, guard or opcode changed. One that is malformed or never used, or whose root has no
meaning, is drawn again.
"wrong" means that a counterexample failed in the compiler's DAG or in the simulator. A mutant that is proved is then
sampled, which must find nothing. Whatever is neither refuted nor proved is printed.
"""

import argparse
import re
from collections import Counter
from collections.abc import Iterator
from random import Random

from dagisel.errors import RuleError
from dagisel.isa.table import instruction_set
from dagisel.prove.cases import cases
from dagisel.prove.dead import rules_for, why_dead
from dagisel.prove.instructions import meanings
from dagisel.prove.solver import solve
from dagisel.rules.operations import OPERATIONS
from dagisel.rules.parse import COMPUTATIONS, RuleText, expand_families, parse_rule
from dagisel.rules.ruleset import SELECT, every_built_in_rule
from dagisel.target.chips import CHIPS
from dagisel.verify.rules import EXHAUSTIVE, PROVED, UNCHECKED, WRONG, RuleChecker, Verdict

_NUMBER = re.compile(r"(?<=[ =])-?(0x[0-9a-f]+|\d+)(?=[ );]|$)")
_HEAD = re.compile(r"(?<=\()[^\s():+*]+|(?<=\()[+*]")


def _replaced(text: str, found: re.Match[str], new: str) -> str:
    return text[: found.start()] + new + text[found.end() :]


def _alike(name: str) -> list[str]:
    """Those that take the same operands."""
    if name in COMPUTATIONS:
        return [other for other, count in COMPUTATIONS.items() if count == COMPUTATIONS[name]]
    if name in OPERATIONS:
        return [other for other, row in OPERATIONS.items() if row.types == OPERATIONS[name].types and row.meaning]
    isa = instruction_set(CHIPS["gfx1200"])

    def shape(name: str) -> object:
        op = isa.get(name)
        return op and (op.unit, [slot.type for slot in op.results], [slot.type for slot in op.sources])

    return [other for other in meanings() if shape(other) == shape(name)]


def mutated(random: Random, source: RuleText, text: str) -> str:
    """It may come back unchanged."""
    rule, kind = parse_rule(source, text, 32), random.choice(("constant", "operand", "guard", "opcode"))
    if kind == "constant" and (numbers := list(_NUMBER.finditer(text))):
        value = int((found := random.choice(numbers))[0], 0)
        return _replaced(
            text, found, str(random.choice((value + 1, value - 1, 2 * value, value ^ 1 << random.randrange(32))))
        )
    if kind == "operand":
        words = re.compile(r"(?<= )[a-z]\w*(?=[ ).;]|$)").finditer(text, text.index("=>"))
        if uses := [found for found in words if found[0] in rule.variables]:
            return _replaced(text, random.choice(uses), random.choice(rule.variables))
    if kind == "guard" and rule.guards:
        pattern, _, result = re.split(" if (.*) => ", text)
        dropped = random.choice(rule.guards)
        guards = [str(guard) for guard in rule.guards if guard is not dropped]
        guards += [f"(! {dropped})"] * (random.random() < 0.3)
        return f"{pattern} {'if ' * bool(guards)}{' '.join(guards)} => {result}"
    if kind == "opcode" and (others := _alike((found := random.choice(list(_HEAD.finditer(text))))[0])):
        return _replaced(text, found, random.choice(others))
    return text


def judge_mutants(originals: list[tuple[str, RuleText]], count: int, seed: int) -> Iterator[tuple[RuleText, Verdict]]:
    random, checker, seen = Random(seed), RuleChecker(), set()
    while len(seen) < count:
        stage, source = random.choice(originals)
        members = [" ".join(member.split()) for member in expand_families(source)]
        mutant = source._replace(text=mutated(random, source, random.choice(members)), file="mutant")
        if mutant.text in members or mutant.text in seen:
            continue
        try:
            if why_dead(mutant, stage, (), lambda claim: solve(claim, 1).is_impossible)[0]:
                continue
            verdict = checker.check_member(mutant, mutant.text, stage)
        except RuleError:
            continue
        if verdict.grade == UNCHECKED:
            continue
        if verdict.grade == PROVED:
            rule = parse_rule(mutant, mutant.text, 32)
            every = cases(rule, stage, stage == SELECT and rules_for(rule, ()).makes_scalar(rule))
            failure = checker.sampler.sample(Random(0), rule, every, 32, 20, 500)[1]
            assert not failure, f"{mutant.text} is proved, and yet:\n{failure}"
        seen.add(mutant.text)
        yield mutant, verdict


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    counts: Counter[str] = Counter()
    originals = {rule.name: (stage, rule) for stage, rule in every_built_in_rule()}
    for mutant, verdict in judge_mutants(every_built_in_rule(), args.count, args.seed):
        counts[verdict.grade] += 1
        if verdict.grade not in (PROVED, EXHAUSTIVE, WRONG):
            stage, original = originals[mutant.name]
            grade = RuleChecker().check(original, stage).grade
            print(
                f"{mutant.name}: {mutant.text}\n  {verdict.grade}: {verdict.detail}; the original is {grade}",
                flush=True,
            )
    print(", ".join(f"{count} {grade}" for grade, count in counts.most_common()))
    return int(counts[PROVED] + counts[EXHAUSTIVE] + counts[WRONG] < args.count)


if __name__ == "__main__":
    raise SystemExit(main())
