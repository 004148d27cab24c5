"""Finds the step that makes a case fail, as llc's -opt-bisect-limit would by hand.

The steps are the optional passes, and each rule's applications to one value, in the order of the passes. A trial takes
the first so many and leaves out all others. A legalizing rule always applies, and so does a built-in selection
rule that takes any operands, since there is no right code without them.
"""

from collections.abc import Callable
from functools import partial

from dagisel.dag.declined import cite
from dagisel.emit.elf import write_code_object
from dagisel.errors import DagiselError
from dagisel.ir.model import Value
from dagisel.pipeline import AFTER, PASSES, Job, Observer
from dagisel.rules.parse import VARIABLE, Rule, RuleText
from dagisel.rules.ruleset import LEGALIZE, Candidate, built_in_rules
from dagisel.views.firings import Firing, Tracer
from dagisel.views.names import key_of
from dagisel.views.subject import Subject

Application = tuple[str, RuleText, int]  # a function, a rule and a value
Judge = Callable[[bytes], str]  # says what is wrong with a code object, if anything


def _application(firing: Firing) -> Application:
    return firing.function, firing.rule.source, firing.key


def _is_general(candidate: Candidate) -> bool:
    """Whether it takes any operands. A guard on the mode is no optimization: other rules may be wrong in it."""
    rule, pattern = candidate
    tests_operands = any(term.kind == VARIABLE for guard in rule.guards for term in guard.walk())
    return not tests_operands and not pattern.flags and all(arg.kind == VARIABLE for arg in pattern.args)


def _sift(job: Job, allowed: set[Application], value: Value, candidates: list[Candidate]) -> list[Candidate]:
    needed: list[Rule] = []
    if candidates and candidates[0][0].instructions:
        needed = [rule for rule, _ in filter(_is_general, candidates) if rule not in job.rules.added]
        if all(rule.guards for rule in needed):
            return candidates
    key = key_of(value)
    return [each for each in candidates if each[0] in needed or (job.name, each[0].source, key) in allowed]


def _likely_counts(steps: list[str | Firing], added: dict[RuleText, str]) -> list[list[int]]:
    """Lists of counts to halve in turn. A wrong step is mostly wrong the first time, and most often a user's."""
    firsts: dict[str | RuleText, int] = {}
    for at, step in enumerate(steps):
        firsts.setdefault(step if isinstance(step, str) else step.rule.source, at)
    own = [at for kind, at in firsts.items() if kind in added]
    around = [[count for at in places for count in (at, at + 1)] for places in (own, firsts.values())]
    return [*around, list(range(len(steps)))]


class Bisection:
    def __init__(self, subject: Subject, judge: Judge) -> None:
        self.subject = subject
        self.judge = judge
        self.trials = 0

    def _trial(self, subject: Subject, observe: Observer) -> str:
        self.trials += 1
        try:
            return self.judge(write_code_object(subject.run(None, "", observe).program))
        except DagiselError as error:
            return str(error)

    def _with_only(self, steps: list[str | Firing]) -> str:
        allowed = {_application(step) for step in steps if isinstance(step, Firing)}
        off = [step.name for step in PASSES if step.optional and step.name not in steps]
        options = self.subject.options

        def observe(name: str, job: Job) -> None:
            if name == "build":
                job.context.dag.sieve = partial(_sift, job, allowed)

        return self._trial(self.subject.with_options(options._replace(disable=(*options.disable, *off))), observe)

    def run(self) -> tuple[bool, list[str]]:
        """Whether a step was found, and the report."""
        firings: list[Firing] = []
        stages: dict[RuleText, str] = {}
        tracer = Tracer(firings.append)

        def observe(name: str, job: Job) -> None:
            stages.update({rule.source: job.rules.stage_of(rule) for rule in job.rules.added})
            tracer(name, job)

        if not self._trial(self.subject, observe):
            return False, ["The case passes, so there is nothing to find."]
        needed = {source for source, stage in stages.items() if stage == LEGALIZE}.union(built_in_rules(LEGALIZE))
        first = {_application(each): each for each in reversed(firings) if each.rule.source not in needed}
        steps: list[str | Firing] = [p.name for p in PASSES if p.optional and self.subject.options.enables(p.name)]
        steps += [each for each in dict.fromkeys(firings) if first.get(_application(each)) == each]
        places = {name: at for at, name in enumerate(AFTER)}
        steps.sort(key=lambda step: places[step if isinstance(step, str) else step.step])
        if plain := self._with_only([]):
            own = sorted({cite(each.rule) for each in firings if each.rule.source in stages})
            lines = [f"The case fails with all {len(steps)} optional steps left out too:", *_indented(plain)]
            return False, lines + [f"Your own rules that it uses: {', '.join(own)}."] * bool(own)
        if not (problem := self._with_only(steps)):
            return False, ["The case fails, but not when only the rules that fired are offered. Try --disable by hand."]
        passes, fails = 0, len(steps)
        for counts in _likely_counts(steps, stages):
            while between := [count for count in counts if passes < count < fails]:
                middle = between[len(between) // 2]
                found = self._with_only(steps[:middle])
                passes, fails, problem = (passes, middle, found) if found else (middle, fails, problem)
        return True, self._report(steps, fails, problem)

    def _report(self, steps: list[str | Firing], count: int, problem: str) -> list[str]:
        step = steps[count - 1]
        name = step if isinstance(step, str) else step.rule.name
        what = f"the {step} pass" if isinstance(step, str) else step.describe(self.subject)
        options = self.subject.options
        without = self.subject.with_options(options._replace(disable=(*options.disable, name)))
        verdict = "still fails" if self._trial(without, lambda name, job: None) else "passes"
        return [
            f"The case first fails with step {count} of {len(steps)}, found in {self.trials} trials:",
            f"  {what}",
            "It then fails so:",
            *_indented(problem),
            f"With only --disable {name}, the case {verdict}.",
        ]


def _indented(text: str) -> list[str]:
    return [f"  {line}" for line in text.splitlines()]
