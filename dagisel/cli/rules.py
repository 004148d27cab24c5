"""`dagisel rules`: lists rules, or checks each one's result against its pattern."""

import argparse

from dagisel.errors import DagiselError
from dagisel.rules.parse import RuleText, expand_families, parse_rule
from dagisel.rules.ruleset import STAGES, built_in_rules, read_rule_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help="files of rules; without any, the built-in rules")
    add("--verify", action="store_true", help="compare each rule's pattern and result on edge and random values")
    add("--rule", action="append", default=[], metavar="NAME", help="only this rule; may be repeated")
    add("--instances", type=_count, default=40, metavar="N", help="choices of types and constants for each rule")
    add("--seed", type=int, default=0, help="for other random values")


def _count(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive number")
    return int(text)


def main(args: argparse.Namespace) -> int:
    added = tuple([rule for path in args.files for rule in read_rule_file(path)])
    rules = [("", rule) for rule in added]
    if not args.files:
        rules = [(stage, rule) for stage in STAGES for rule in built_in_rules(stage)]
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


def _verify(rules: list[tuple[str, RuleText]], added: tuple[RuleText, ...], args: argparse.Namespace) -> int:
    from dagisel.verify.rules import RuleChecker

    checker = RuleChecker(added, args.instances, args.seed)
    wrong = unchecked = values = 0
    for stage, rule in rules:
        verdicts = list(checker.check(rule, stage))
        values += sum(verdict.values for verdict in verdicts)
        if failed := next((verdict for verdict in verdicts if verdict.counterexample), None):
            wrong += 1
            print(f"{rule.file}:{rule.line}: error: {rule.name} is wrong")
            print("\n".join(f"  {line}" for line in (failed.text, *failed.counterexample.splitlines())))
        elif reason := next((verdict.unchecked for verdict in verdicts if verdict.unchecked), ""):
            unchecked += 1
            print(f"{rule.file}:{rule.line}: warning: {rule.name} was not checked: {reason}")
    print(f"{len(rules) - wrong - unchecked} passed, {wrong} wrong, {unchecked} not checked; {values} values compared")
    return int(wrong > 0)
