"""`dagisel rules`: lists rules, or proves them."""

from collections import Counter

from dagisel.cli.arguments import Arguments, Command
from dagisel.errors import DagiselError
from dagisel.rules.parse import RuleText, expand_families, parse_rule
from dagisel.rules.ruleset import every_built_in_rule, read_rule_file


def add_arguments(parser: Command) -> None:
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help="files of rules; without any, the built-in rules")
    add("--verify", action="store_true", help="prove each rule, or where that fails, run or sample it")
    add("--rule", action="append", default=[], metavar="NAME", help="only this rule; may be repeated")
    add("--effort", type=_count, default=1, metavar="N", help="let the solver work N times as long")
    add(
        "--exhaustive", action="store_true", help="run every input of up to 32 bits, not 16; it may take minutes a rule"
    )
    add("--instances", type=_count, default=40, metavar="N", help="choices of types and constants for a sampled rule")
    add("--seed", type=int, default=0, help="for other random values")


def _count(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise ValueError(f"'{text}' is not a positive number")
    return int(text)


def main(args: Arguments) -> int:
    added = tuple([rule for path in args.files for rule in read_rule_file(path)])
    rules = [("", rule) for rule in added] if args.files else every_built_in_rule()
    for name in args.rule:
        if all(rule.name != name for _, rule in rules):
            raise DagiselError(f"there is no rule named {name}")
    rules = [(stage, rule) for stage, rule in rules if not args.rule or rule.name in args.rule]
    if args.verify:
        return _verify(rules, added, args)
    for _, rule in rules:
        for text in expand_families(rule):
            parse_rule(rule, text, 32)
        print(f"{rule.file}:{rule.line}: {rule.name}: {' '.join(rule.text.split())}")
    return 0


def _verify(rules: list[tuple[str, RuleText]], added: tuple[RuleText, ...], args: Arguments) -> int:
    from dagisel.verify.rules import DEAD, GRADES, PROVED, UNCHECKED, WRONG, RuleChecker

    checker = RuleChecker(added, args.instances, args.seed, args.effort, 32 if args.exhaustive else 16)
    counts: Counter[str] = Counter()
    for stage, rule in rules:
        verdict = checker.check(rule, stage)
        counts[verdict.grade] += 1
        place = f"{rule.file}:{rule.line}"
        if verdict.grade == WRONG:
            print(f"{place}: error: {rule.name} is wrong")
            print("\n".join(f"  {line}" for line in (verdict.text, *verdict.detail.splitlines())), flush=True)
        elif verdict.grade == DEAD:
            print(f"{place}: error: {rule.name} can never be used: {verdict.detail}\n  {verdict.text}", flush=True)
        elif verdict.grade == UNCHECKED:
            print(f"{place}: warning: {rule.name} was not checked: {verdict.detail}", flush=True)
        elif verdict.grade != PROVED or verdict.detail:
            print(f"{place}: note: {rule.name} is {verdict.grade}: {verdict.detail}", flush=True)
    shown = [grade for grade in GRADES if counts[grade] or grade not in (DEAD, UNCHECKED)]
    shown.sort(key=lambda grade: grade in (DEAD, UNCHECKED))
    print(", ".join(f"{counts[grade]} {grade}" for grade in shown))
    return int(counts[WRONG] + counts[DEAD] > 0)
