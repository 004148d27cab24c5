"""Checks rules. Each is proved, or failing that run on every input, or sampled; docs/rules.md has the terms.

No counterexample is believed until it has failed in the compiler's own DAG, or in the simulator.
"""

from contextlib import suppress
from random import Random
from typing import Final, NamedTuple

from dagisel.errors import DagiselError, RuleError
from dagisel.ir.model import Unsupported
from dagisel.prove import arrays
from dagisel.prove.arrays import value_in
from dagisel.prove.cases import Case, cases, guard_words
from dagisel.prove.claims import Claim, claim, few_values
from dagisel.prove.dead import ALWAYS_WINS, rules_for, why_dead
from dagisel.prove.solver import Attempt, Model, every_value, solve
from dagisel.prove.symbols import Inexpressible, Number, Symbol, any_of, symbols_in
from dagisel.rules.parse import Rule, RuleText, expand_families, parse_rule
from dagisel.rules.ruleset import SELECT
from dagisel.verify.instances import Choice
from dagisel.verify.meaning import NoMeaning, Value
from dagisel.verify.sampling import Sampler

PROVED: Final = "proved"
EXHAUSTIVE: Final = "exhaustive"
SAMPLED: Final = "sampled"
UNCHECKED: Final = "not checked"
DEAD: Final = "never used"
WRONG: Final = "wrong"
GRADES: Final = (PROVED, EXHAUSTIVE, SAMPLED, UNCHECKED, DEAD, WRONG)  # a rule has the worst of its members' and cases'

_ATTEMPTS: Final = 100  # at an instance that the guards accept
_LEAST_ATTEMPTS: Final = 4000
_BULK_CASES: Final = 2
_AT_ONCE: Final = 32  # values of a constant in one question


class Verdict(NamedTuple):
    grade: str
    detail: str = ""  # the counterexample, or why the grade is no better
    text: str = ""  # of the member of the family that has it


def _worst(a: Verdict, b: Verdict) -> Verdict:
    return max(a, b, key=lambda verdict: (GRADES.index(verdict.grade), verdict.detail != ""))


class RuleChecker:
    """`added` are a user's rules. Every input is run where there are at most `input_bits`."""

    def __init__(
        self,
        added: tuple[RuleText, ...] = (),
        instances: int = 40,
        seed: int = 0,
        effort: float = 1,
        input_bits: int = 16,
    ) -> None:
        self.added = added
        self.instances = instances
        self.seed = seed
        self.effort = effort
        self.input_bits = input_bits
        self.sampler = Sampler(added)
        # What has worked for one case of a member is tried first for the next.
        self._successes: list[Attempt] = []
        self._has_split = False

    def check(self, source: RuleText, stage: str = "") -> Verdict:
        """A user's rule needs no `stage`."""
        reason, text = why_dead(source, stage, self.added, lambda claim: solve(claim, self.effort).is_impossible)
        verdict = Verdict(DEAD, reason, " ".join(text.split())) if reason else Verdict(PROVED)
        if reason and not reason.endswith(ALWAYS_WINS):
            return verdict
        for text in expand_families(source):
            verdict = _worst(verdict, self.check_member(source, text, stage))
            if verdict.grade == WRONG:
                break
        return verdict

    def check_member(self, source: RuleText, text: str, stage: str = "") -> Verdict:
        rule, self._successes, self._has_split = parse_rule(source, text, 32), [], False
        stage, text = stage or rules_for(rule, self.added).stage_of(rule), " ".join(text.split())
        try:
            verdict = Verdict(PROVED)
            words = [guard.name for guard in rule.guards]
            sizes = [32] * ("wave64" not in words) + [64] * ("_bM" in text or "wave64" in guard_words(rule))
            for wave_size in sizes[: 1 if "!wave64" in words else 2]:
                sized = parse_rule(source, text, wave_size)
                verdict = _worst(verdict, self._check(Random(f"{self.seed} {text}"), sized, stage, wave_size))
            return verdict._replace(text=text)
        except NoMeaning as error:
            return Verdict(UNCHECKED, f"no meaning is stated for {error}", text)
        except RuleError:
            raise
        except (LookupError, TypeError, OverflowError):
            raise rule.error("an operation has the wrong operands for its types in targets/operations.txt") from None
        except (ValueError, Unsupported, DagiselError) as error:
            raise rule.error(str(error)) from None

    def _check(self, random: Random, rule: Rule, stage: str, wave_size: int) -> Verdict:
        rules = rules_for(rule, self.added)
        every = cases(rule, stage, stage == SELECT and rules.makes_scalar(rule))
        # A short run shows that the compiler can build and encode the result, and catches most wrong rules at once.
        if failure := self.sampler.sample(random, rule, every, wave_size, 2, _ATTEMPTS)[1]:
            return Verdict(WRONG, failure)
        narrow = [case for case in every if all(type.bits <= 64 for type in case.types.values())]
        verdict = self._prove_all(random, rule, narrow, wave_size)
        if verdict.grade == PROVED:
            verdict = self._prove_all(random, rule, [case for case in every if case not in narrow], wave_size)
            if verdict.grade == SAMPLED and narrow:
                verdict = Verdict(SAMPLED, f"it is proved up to 64 bits, but {verdict.detail}")
        elif verdict.grade == EXHAUSTIVE and len(narrow) < len(every):
            verdict = Verdict(SAMPLED, "it has too many inputs above 64 bits")
        if verdict.grade != SAMPLED:
            return verdict
        attempts = max(_ATTEMPTS * self.instances, _LEAST_ATTEMPTS)
        compared, failure = self.sampler.sample(random, rule, every, wave_size, self.instances, attempts)
        if failure := failure or self._sample_in_bulk(random, rule, narrow, wave_size):
            return Verdict(WRONG, failure)
        return verdict if compared else Verdict(UNCHECKED, f"{verdict.detail}, and no sample met its guards")

    def _sample_in_bulk(self, random: Random, rule: Rule, every: list[Case], wave_size: int) -> str:
        """Finds a rounding that is seldom wrong."""
        for case in random.sample(every, min(len(every), _BULK_CASES)):
            with suppress(NoMeaning, Inexpressible, RecursionError):
                made = claim(rule, case, rules_for(rule, self.added).isa, wave_size, may_be_poison=False)
                if any(symbol.op == "float" for symbol in symbols_in(made.is_wrong)):
                    model = arrays.search_at_random(made.is_wrong, self.instances // 10, random.getrandbits(32))
                    if model is not None and (failure := self._replay(random, made, model)):
                        return failure
        return ""

    def _prove_all(self, random: Random, rule: Rule, every: list[Case], wave_size: int) -> Verdict:
        verdict = Verdict(PROVED)
        for case in every:
            try:
                verdict = _worst(verdict, self._prove(random, rule, case, wave_size))
            except NoMeaning as error:
                return Verdict(SAMPLED, f"no meaning is stated for {error}")
            except Inexpressible as error:
                return Verdict(SAMPLED, f"the solver cannot take it: {error}")
            if verdict.grade in (SAMPLED, WRONG):
                break
        return verdict

    def _prove(self, random: Random, rule: Rule, case: Case, wave_size: int) -> Verdict:
        isa = rules_for(rule, self.added).isa
        made = claim(rule, case, isa, wave_size)
        roundings = [symbol.detail for symbol in symbols_in(made.is_wrong) if symbol.op == "float"]
        may_split = not roundings and len(case.fixed) < min(len(case.constants), 2)
        grade, model = SAMPLED, None
        if may_split and not self._has_split:
            grade, model = self._decide(made.is_wrong, self.effort / 20)
        if grade == SAMPLED and may_split and (few := few_values(made)):
            self._has_split = True
            each = [case._replace(fixed=(*case.fixed, (few[0], value))) for value in few[1]]
            for at in range(0, len(each), _AT_ONCE):
                any_is_wrong = any_of(claim(rule, one, isa, wave_size).is_wrong for one in each[at : at + _AT_ONCE])
                if not solve(any_is_wrong, self.effort / 5).is_impossible:
                    return self._prove_all(random, rule, each[at:], wave_size)
            return Verdict(PROVED)
        if grade == SAMPLED:
            grade, model = self._decide(made.is_wrong, self.effort)
        types = ", ".join(dict.fromkeys(type.name for type in case.types.values()))
        if model is not None:
            failure = self._replay(random, made, model)
            reason = f"the solver's counterexample on {types} does not fail when it is run"
            return Verdict(WRONG if failure else SAMPLED, failure or reason)
        if grade == EXHAUSTIVE:
            return Verdict(grade, f"every input was run on {types}")
        why = "it rests on an estimate" if any(each.estimate for each in roundings) else "the solver gave up"
        return Verdict(grade, f"{why} on {types}" if grade == SAMPLED else "")

    def _replay(self, random: Random, made: Claim, model: Model) -> str:
        generic, found = made.generic, [_choices(made, model)]
        rule, case, wave_size = generic.rule, generic.case, generic.wave_size
        if any(choice.value.is_poison for choice in found[0].values()):  # a counterexample is plainer without
            plain = claim(rule, case, rules_for(rule, self.added).isa, wave_size, may_be_poison=False)
            if (other := self._decide(plain.is_wrong, self.effort / 4)[1]) is not None:
                found.insert(0, _choices(plain, other))
        return next(filter(None, (self.sampler.replay(random, rule, case, wave_size, each) for each in found)), "")

    def _decide(self, is_wrong: Number, seconds: float) -> tuple[str, Model | None]:
        is_small = isinstance(is_wrong, Symbol) and arrays.input_bits(is_wrong) <= self.input_bits
        is_cheap = is_small and arrays.input_bits(is_wrong) <= 16
        answer = solve(is_wrong, seconds / 10 if is_cheap else seconds, self._successes)
        if answer.is_impossible or answer.model is not None:
            return PROVED, answer.model
        if is_small:
            block = arrays.position(is_wrong) >> arrays.BLOCK_BITS
            blocks = every_value(block, is_wrong, block.high + 1) if isinstance(block, Symbol) else None
            try:
                return EXHAUSTIVE, arrays.search(is_wrong, blocks)
            except Inexpressible:
                pass
        return SAMPLED, None


def _choices(made: Claim, model: Model) -> dict[str, Choice]:
    generic, choices = made.generic, {}
    for name, form in generic.named.items():
        bits, poison = generic.evaluator.value(form)
        value = Value(value_in(model, bits), tuple([value_in(model, each) for each in poison]))
        maybe = value_in(model, form.maybe) if generic.has_known_bits(form) else form.type.mask
        width = value_in(model, form.signed_width) if form in generic.narrow else form.type.bits
        choices[name] = Choice(value, maybe, width, value_in(model, form.level))
    return choices
