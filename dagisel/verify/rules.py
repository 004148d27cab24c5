"""Checks rules: a pattern's value against its result's, on edge and random values. docs/rules.md has the terms."""

import math
from collections.abc import Callable, Iterator
from random import Random
from typing import Final, NamedTuple

from dagisel.dag.graph import Dag
from dagisel.dag.match import Bindings, Match, match_operands
from dagisel.dag.node import Node
from dagisel.errors import DagiselError
from dagisel.ir.floats import MANTISSA_BITS, float_value
from dagisel.ir.model import AFN, ARCP, DIVERGENT, LOW_ONLY, NSZ, REASSOC, ULP1, ULP2, UNIFORM, Unsupported
from dagisel.ir.types import BF16, F16, F32, F64, FLOAT, I1, I8, I16, I32, I64, Type, integer
from dagisel.legalize.integers import PROMOTIONS, is_odd
from dagisel.options import Options
from dagisel.pipeline import Compilation, Job
from dagisel.rules.operations import having
from dagisel.rules.parse import Rule, RuleError, RuleText, expand_families, parse_rule
from dagisel.rules.ruleset import LEGALIZE, SELECT, RuleSet
from dagisel.verify.execute import LANES, Selected
from dagisel.verify.floats import flushed, is_nan
from dagisel.verify.instances import Instance, Maker, Mismatch, draw
from dagisel.verify.meaning import HALVES, Evaluator, NoMeaning, element_type, has_meaning

CHIPS: Final = ("gfx1100", "gfx1200")
INSTANCES: Final = 40
_ATTEMPTS: Final = 100  # at an instance that the guards accept
_LEAST_ATTEMPTS: Final = 4000
_LEGAL: Final = [I1, I32, I32, I64, I64, F16, F32, F64]
_ANY: Final = [I1, I8, I16, I32, I64, integer(128), F16, BF16, F32, F64]
_FUNCTION: Final = "define {} {{\n  ret void\n}}"
_MODES: Final = (
    "amdgpu_kernel void @k()",
    'amdgpu_kernel void @k() "denormal-fp-math-f32"="preserve-sign"',
    "void @f() strictfp",
)
_CLOSE: Final = having("close")
_ROUGH: Final = having("rough")
_CLOSE_ULPS: Final = 3


class Verdict(NamedTuple):
    """Of one member of a rule's family."""

    source: RuleText
    text: str
    values: int  # how many were compared
    counterexample: str = ""
    unchecked: str = ""  # why nothing was compared


def _keep(dag: Dag, op: str, type: Type, args: tuple[Node, ...], flags: int) -> Node:
    """Stands in for the legalizer. An operation is expanded only if it has no meaning of its own."""
    if not has_meaning(op):
        expanded = dag.expand(op, type, args, flags)
        if expanded is None:
            raise NoMeaning(op)
        return expanded
    node = dag.unique(op, type, args, max(arg.level for arg in args))
    node.flags = flags
    return _in_halves(dag, node)


def _in_halves(dag: Dag, node: Node) -> Node:
    if node.type.bits <= 64:
        return node
    half = integer(node.type.bits // 2)
    low, high = (_in_halves(dag, dag.unique(op, half, (node,), node.level)) for op in HALVES)
    return dag.pair(low, high)


class RuleChecker:
    """`added` are a user's rules. The same seed gives the same values."""

    def __init__(self, added: tuple[RuleText, ...] = (), instances: int = INSTANCES, seed: int = 0) -> None:
        self.instances = instances
        self.seed = seed
        self.jobs: list[Job] = []
        for header in _MODES:
            for chip in CHIPS:
                compilation = Compilation(_FUNCTION.format(header), "", Options(chip, disable=("combine",)))
                compilation.run("control-flow", lambda _, job: self.jobs.append(job))
                self.jobs[-1].rules = RuleSet(self.jobs[-1].subtarget.isa, LANES, added, ())

    def check(self, source: RuleText, stage: str = "") -> Iterator[Verdict]:
        """A user's rule needs no `stage`."""
        for text in expand_families(source):
            rule = parse_rule(source, text, LANES)
            text = " ".join(text.split())
            try:
                yield self._check(rule, text, stage or self.jobs[0].rules.stage_of(rule))
            except NoMeaning as error:
                yield Verdict(source, text, 0, unchecked=f"{error} has no reference to check against")
            except RuleError:
                raise
            except (LookupError, TypeError, OverflowError):
                raise rule.error(
                    "an operation has the wrong operands for its types in targets/operations.txt"
                ) from None
            except (ValueError, Unsupported, DagiselError) as error:
                raise rule.error(str(error)) from None

    def _check(self, rule: Rule, text: str, stage: str) -> Verdict:
        random = Random(f"{self.seed} {text}")
        jobs = [job for job in self.jobs if all(map(job.subtarget.isa.get, rule.instructions))]
        if not jobs:
            return Verdict(rule.source, text, 0, unchecked=f"neither {' nor '.join(CHIPS)} has its instructions")
        # Denormals are flushed only for a rule that asks about them.
        if not any("denormal" in term.name for guard in rule.guards for term in guard.walk()):
            jobs = [job for job in jobs if job.subtarget.denormals_f32]
        is_dynamic = any(guard.name == "dynamic_rounding" for guard in rule.guards)  # and then it rounds to nearest
        jobs = [job for job in jobs if job.subtarget.mode_varies == is_dynamic]
        compared = found = 0
        for _ in range(max(_ATTEMPTS * self.instances, _LEAST_ATTEMPTS)):
            job = random.choice(jobs)
            dag = Dag(job.function, job.subtarget, job.rules)
            dag.legalizer = _keep
            level = None if stage != SELECT else UNIFORM if job.rules.makes_scalar(rule) else DIVERGENT
            try:
                instance = Maker(random, dag, rule, _ANY if stage == LEGALIZE else _LEGAL, level).instance()
            except Mismatch:
                continue
            results = self._results(dag, rule, stage, instance)
            if results is None:
                continue
            count, counterexample = _compare(random, dag, instance, results)
            compared, found = compared + count, found + (count > 0)
            if counterexample or found == self.instances:
                return Verdict(rule.source, text, compared, counterexample)
        reason = "" if compared else "no types and values were found that it applies to"
        return Verdict(rule.source, text, compared, unchecked=reason)

    def _results(
        self, dag: Dag, rule: Rule, stage: str, instance: Instance
    ) -> Callable[[list[Evaluator]], list[int | None]] | None:
        """A function that gives the rule's result for each sample, if the rule applies."""
        root = instance.root
        bound: Bindings = [None] * len(rule.variables)
        match = Match(bound, root.type, root.args[0].type, root.flags, dag.subtarget)
        if not match_operands(rule.pattern, root.args, bound, None) or match.failed_guard(rule) is not None:
            return None
        if stage != SELECT:
            if stage == LEGALIZE and not _reaches_rules(root):
                return None
            result = dag.apply(rule, match)
            return lambda samples: [sample.value(result) for sample in samples]
        operands = [node for node in instance.named.values() if node.op != "const"]
        for node in operands:
            node.shape = None  # so that it is taken from its registers
        selected = Selected(dag, rule, root, operands)
        return lambda samples: list(
            selected.run([{node: sample.value(node) or 0 for node in operands} for sample in samples])
        )


def _reaches_rules(root: Node) -> bool:
    """The legalizer widens most narrow integers and floats before it looks for a rule."""
    is_widened = root.op in PROMOTIONS and (is_odd(root.type) and root.type is not I1 or is_odd(root.args[-1].type))
    return not is_widened or root.op == "select" and root.type is I1


def _compare(
    random: Random, dag: Dag, instance: Instance, results: Callable[[list[Evaluator]], list[int | None]]
) -> tuple[int, str]:
    root, flushes = instance.root, not dag.subtarget.denormals_f32
    samples = [Evaluator(draw(random, instance), flushes) for _ in range(LANES if instance.unknowns else 1)]
    samples = [sample for sample in samples if sample.value(root) is not None and _is_in_domain(instance, sample)]
    for sample, got in zip(samples, results(samples), strict=True):
        wanted = sample.value(root) or 0
        if got is not None and _agree(root, wanted, got, flushes):
            continue
        fused = Evaluator({node: sample.value(node) or 0 for node in instance.unknowns}, flushes, True).value(root)
        if got is None or fused is None or not _agree(root, fused, got, flushes):
            lines = [f"{name} = {_show(node.type, sample.value(node))}" for name, node in instance.named.items()]
            lines += [f"the pattern gives {_show(root.type, wanted)}", f"the result gives {_show(root.type, got)}"]
            mode = ", flushing f32 denormals" if flushes else ""
            return len(samples), "\n".join([*lines, f"on {dag.subtarget.chip.name}{mode}"])
    return len(samples), ""


def _is_rough(root: Node) -> bool:
    return root.op in _ROUGH or root.flags & (AFN | REASSOC) != 0


def _is_in_domain(instance: Instance, sample: Evaluator) -> bool:
    """A rough operation is held only to moderate values, and so is one that may use a reciprocal."""
    root = instance.root
    if not _is_rough(root) and not root.flags & ARCP:
        return True
    floats = [node for node in (*instance.named.values(), root) if node.type.kind == FLOAT]
    return all(2**-7 < abs(float_value(sample.value(node) or 0, node.type)) < 2**7 for node in floats)


def _agree(root: Node, wanted: int, got: int, flushes: bool) -> bool:
    type = element_type(root)
    if wanted == got or root.flags & LOW_ONLY and (wanted - got) % (1 << 32) == 0:
        return True
    if type.kind != FLOAT:
        return False
    shifts = range(0, root.type.bits, type.bits)
    return all(_floats_agree(root, type, wanted >> at & type.mask, got >> at & type.mask, flushes) for at in shifts)


def _floats_agree(root: Node, type: Type, wanted: int, got: int, flushes: bool) -> bool:
    if is_nan(wanted, type) or is_nan(got, type):
        return is_nan(wanted, type) and is_nan(got, type)
    if flushes and type is F32:
        wanted, got = flushed(wanted, type), flushed(got, type)
    a, b = float_value(wanted, type), float_value(got, type)
    if _is_rough(root):
        return math.isclose(a, b, rel_tol=max(2**-12, 2.0 ** (5 - MANTISSA_BITS[type])))
    if root.op in _CLOSE or root.flags & (ULP1 | ULP2 | ARCP):
        return abs(wanted - got) <= _CLOSE_ULPS
    return wanted == got or root.flags & NSZ != 0 and a == b


def _show(type: Type, bits: int | None) -> str:
    if bits is None:
        return "poison"
    number = float_value(bits, type) if type.kind == FLOAT else bits - (bits >> type.bits - 1 << type.bits)
    return f"{type} {bits}" if type is I1 else f"{type} {bits:#x} ({number})"
