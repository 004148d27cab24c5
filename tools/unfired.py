"""Lists the rules that never fire.

python tools/unfired.py tests [PYTEST ARGUMENTS]     in the tests, but for the one that checks every rule
python tools/unfired.py fuzz FIRST END               in the random kernels of these seeds
"""

import sys
from pathlib import Path

import pytest
from fuzz.generate import generate
from fuzz.trial import options_for

import dagisel
from dagisel.dag.graph import Dag
from dagisel.rules.ruleset import STAGES, built_in_rules
from dagisel.select.matcher import Matcher

TOOLS = Path(__file__).parent


def watch(fired):
    apply, choose = Dag.apply, Matcher.choose

    def watched_apply(dag, rule, match):
        fired.add((rule.source.file, rule.name))
        return apply(dag, rule, match)

    def watched_choose(matcher, node):
        rule, match = choose(matcher, node)
        fired.add((rule.source.file, rule.name))
        return rule, match

    Dag.apply, Matcher.choose = watched_apply, watched_choose


def main(source, *arguments):
    fired = set()
    watch(fired)
    if source == "tests":
        pytest.main(["-q", "--ignore", str(TOOLS.parent / "tests/rules/test_rules.py"), *arguments])
    else:
        for seed in range(*map(int, arguments)):
            dagisel.compile(generate(seed).device_ir(), **options_for(seed))
    for stage in STAGES:
        rules = built_in_rules(stage)
        names = [rule.name for rule in rules if (rule.file, rule.name) not in fired]
        print(f"{stage}: {len(names)} of {len(rules)} never fired: {', '.join(names)}")


if __name__ == "__main__":
    if sys.argv[1:2] not in (["tests"], ["fuzz"]):
        sys.exit(__doc__)
    main(*sys.argv[1:])
