"""Runs a rule as the compiler would: on edge and random values, or on a counterexample that a solver has found."""

from functools import cached_property
from itertools import product
from random import Random
from typing import Final

from dagisel.compilation import Compilation
from dagisel.dag.bits import may_be_poison
from dagisel.dag.graph import Dag
from dagisel.dag.match import Bindings, Match, match_operands
from dagisel.dag.node import Node
from dagisel.ir.floats import float_value
from dagisel.ir.model import FLAGS, UNIFORM, Function
from dagisel.ir.types import FLOAT, I1, I32, I64, Type, integer, signed
from dagisel.isa.table import instruction_set
from dagisel.options import Options
from dagisel.pipeline import Job
from dagisel.prove.accesses import access_of
from dagisel.prove.cases import Case, guard_words, terms_after_pattern
from dagisel.rules.operations import TWINS
from dagisel.rules.parse import Rule, RuleText
from dagisel.rules.ruleset import RuleSet
from dagisel.target.chips import CHIPS
from dagisel.target.subtarget import Subtarget
from dagisel.verify.execute import LANES, Selected
from dagisel.verify.instances import Choice, Instance, Maker, Replica, draw
from dagisel.verify.meaning import HALVES, Arithmetic, Evaluator, NoMeaning, Value, has_meaning
from dagisel.verify.memory import compare_access

_CHIPS: Final = ("gfx1100", "gfx1200", "gfx1150")
_REPLAYS: Final = 60  # tries at a chip, a mode and makers of the variables that the guards accept
_MODES: Final = """
define amdgpu_kernel void @plain() { ret void }
define amdgpu_kernel void @flushing() "denormal-fp-math-f32"="preserve-sign" { ret void }
define amdgpu_kernel void @all_flushing() "denormal-fp-math"="preserve-sign" "denormal-fp-math-f32"="ieee" { ret void }
define void @any_rounding() strictfp { ret void }
define void @any_denormals() "denormal-fp-math-f32"="dynamic" { ret void }
define void @clamp_keeps_nans() { ret void }
"""
# Each with the guard or the field of the rules that it matters to.
_RARE_MODES: Final = {
    "all_flushing": "wide_denormals",
    "any_denormals": "dynamic_denormals",
    "clamp_keeps_nans": "clamp",
}

Setting = tuple[Function, Subtarget, RuleSet]
Results = Node | Selected


def _keep(dag: Dag, op: str, type: Type, args: tuple[Node, ...], flags: int) -> Node:
    """Stands in for the legalizer. An operation is expanded only if it has no meaning of its own."""
    if not has_meaning(op):
        expanded = dag.expand(op, type, args, flags)
        if expanded is None:
            raise NoMeaning(op)
        return expanded
    node = dag.unique(op, type, args, max(arg.level for arg in args))
    node.flags = flags
    node.poison = may_be_poison(node)
    return _in_halves(dag, node)


def _in_halves(dag: Dag, node: Node) -> Node:
    if node.type.bits <= 64:
        return node
    half = integer(node.type.bits // 2)
    halves = [dag.unique(op, half, (node,), node.level) for op in HALVES]
    halves[0].poison = halves[1].poison = node.poison
    return dag.pair(_in_halves(dag, halves[0]), _in_halves(dag, halves[1]))


def empty_dag(setting: Setting) -> Dag:
    dag = Dag(*setting)
    dag.legalizer = _keep
    return dag


class Sampler:
    """`added` are a user's rules. Each method gives an account of a failure, or ""."""

    def __init__(self, added: tuple[RuleText, ...]) -> None:
        self.added = added

    @cached_property
    def settings(self) -> list[Setting]:
        """An empty function for each chip, mode and wave size."""
        jobs: list[Job] = []
        Compilation(_MODES, "", Options(_CHIPS[0])).run("control-flow", lambda _, job: jobs.append(job))
        settings = []
        for name, wave_size in product(_CHIPS, (32, 64)):
            options = Options(name, mattr=f"+wavefrontsize{wave_size}")
            rules = RuleSet(instruction_set(CHIPS[name]), wave_size, self.added, ())
            for job in jobs:
                settings.append(
                    (job.function, Subtarget(CHIPS[name], "amdhsa", job.module, job.function, options), rules)
                )
        return settings

    def _suited(self, rule: Rule, case: Case, wave_size: int) -> list[Setting]:
        words = guard_words(rule) + [name for term in terms_after_pattern(rule) for name, _ in term.fields]
        return [
            (function, subtarget, rules)
            for function, subtarget, rules in self.settings
            if (subtarget.wave_size, not subtarget.denormals_f32) == (wave_size, case.flushes)
            and ("dynamic_rounding" in subtarget.features) == case.rounds_any_way  # and then it rounds to nearest
            and _RARE_MODES.get(function.name, "") in ("", *words)
            and all(map(subtarget.isa.get, rule.instructions))
        ]

    def sample(
        self, random: Random, rule: Rule, cases: list[Case], wave_size: int, instances: int, attempts: int
    ) -> tuple[int, str]:
        """Gives too how many values were compared."""
        compared, found, access = 0, 0, access_of(rule.pattern)
        for _ in range(attempts):
            case = random.choice(cases)
            if not (settings := self._suited(rule, case, wave_size)):
                continue
            dag = empty_dag(random.choice(settings))
            instance = Maker(random, dag, rule, case).instance()
            count, failure = 0, ""
            if access and _match(dag, rule, instance):
                instance.root.type = access.result
                count, failure = compare_access(random, dag, rule, access, instance)
            elif results := _results(dag, rule, instance):
                values = [draw(random, instance) for _ in range(LANES if instance.unknowns else 1)]
                if rule.instructions and not case.is_uniform:  # the samples are the lanes of one wave
                    shared = {node: value for node, value in values[0].items() if node.level == UNIFORM}
                    values = [each | shared for each in values]
                count, failure = _compare(dag, rule, instance, results, values)
            compared, found = compared + count, found + (count > 0)
            if failure or found == instances:
                return compared, failure
        return compared, ""

    def replay(self, random: Random, rule: Rule, case: Case, wave_size: int, choices: dict[str, Choice]) -> str:
        if access_of(rule.pattern):  # the solver's addresses would lie in no memory
            return self.sample(random, rule, [case], wave_size, _REPLAYS, _REPLAYS)[1]
        settings = self._suited(rule, case, wave_size)
        for attempt in range(_REPLAYS if settings else 0):
            replica = Replica(random, dag := empty_dag(settings[attempt % len(settings)]), rule, case, choices)
            instance = replica.instance()
            if results := _results(dag, rule, instance):
                failure = _compare(dag, rule, instance, results, [replica.values])[1]
                if (failure := failure or _compare_twin(dag, rule, replica)) or attempt >= len(settings):
                    return failure
        return ""


def _match(dag: Dag, rule: Rule, instance: Instance) -> Match | None:
    root = instance.root
    bound: Bindings = [None] * len(rule.variables)
    match = Match(bound, root.type, root.args[0].type, root.flags, dag.subtarget)
    return match if match_operands(rule.pattern, root.args, bound, None) and match.failed_guard(rule) is None else None


def _results(dag: Dag, rule: Rule, instance: Instance) -> Results | None:
    """The node or the code that the rule makes, if it applies."""
    if (match := _match(dag, rule, instance)) is None:
        return None
    if not rule.instructions:
        return dag.apply(rule, match)
    return Selected(dag, rule, instance.root, _in_registers(instance.named))


def _in_registers(named: dict[str, Node]) -> list[Node]:
    operands = [node for node in named.values() if node.op != "const"]
    for node in operands:
        node.shape = None  # so that it is not selected too
    return operands


def _compare_twin(dag: Dag, rule: Rule, replica: Replica) -> str:
    if rule.pattern.name not in TWINS or not any(name.startswith("twin") for name in rule.variables):
        return ""
    replica = Replica(replica.random, dag, rule, replica.case, replica.choices)
    carry, named, _, _ = replica.instance()
    twin = replica.node(TWINS[carry.op], I64 if any(arg.type is I64 for arg in carry.args) else I32, carry.args)
    twin.level = carry.level
    code = Selected(dag, rule, twin, _in_registers(named), carry=carry)
    failure = _compare(dag, rule, Instance(twin, named, replica.unknowns, replica.constants), code, [replica.values])[1]
    return failure and f"{failure}, for the twin"


def _compare(
    dag: Dag, rule: Rule, instance: Instance, results: Results, values: list[dict[Node, Value]]
) -> tuple[int, str]:
    root, subtarget = instance.root, dag.subtarget
    samples = [
        Evaluator(each, Arithmetic(not subtarget.denormals_f32, "quiets_nans" in subtarget.features)) for each in values
    ]
    if isinstance(results, Node):
        made = [sample.value(results) for sample in samples]
    else:
        operands = [{node: sample.value(node).bits for node, _ in results.inputs} for sample in samples]
        made = [Value(bits, (0,) * root.type.dwords) for bits in results.run(operands)]
    count = sum(not all(sample.value(root).poison) for sample in samples)
    for sample, got in zip(samples, made, strict=True):
        keeps_bits = not isinstance(results, Node) or sample.keeps_bits(root, results)
        if not keeps_bits or not sample.accepts(root, got, list(instance.named.values())):
            lines = [
                f"{name} = {_show(node.type, sample.value(node))}{_knowledge(rule, name, node)}"
                for name, node in instance.named.items()
            ]
            flags = [name for name, flag in FLAGS.items() if flag.bit_count() == 1 and root.flags & flag]
            lines += [f"with the flag{'s' * (len(flags) > 1)} {', '.join(flags)} on {root.op}"] if flags else []
            lines += [f"the pattern gives {_show(root.type, sample.value(root)) if keeps_bits else 'some bits'}"]
            lines += [f"the result gives {_show(root.type, got)}"]
            mode = ", flushing f32 denormals" * (not subtarget.denormals_f32) + ", wave64" * (subtarget.wave_size == 64)
            return count, "\n".join([*lines, f"on {subtarget.chip.name}{mode}"])
    return count, ""


def _knowledge(rule: Rule, name: str, node: Node) -> str:
    asked = {term.name for guard in rule.guards for term in guard.walk() if term.args and term.args[0].name == name}
    if node.op == "const":
        return ", a constant"
    bits = f", which may have the bits {node.maybe:#x}" if asked & {"maybe", "fits"} else ""
    return bits + ((", uniform" if node.level == UNIFORM else ", in VGPRs") if asked & {"in_sgpr", "divergent"} else "")


def _show(type: Type, value: Value) -> str:
    bits = value.bits
    if all(value.poison):
        return "poison"
    if type is I1:
        return f"i1 {bits}" if bits < 2 else "a mask that is neither 0 nor all ones"
    spoiled = "".join(f", with poison in dword {at}" for at, is_poison in enumerate(value.poison) if is_poison)
    return f"{type} {bits:#x} ({float_value(bits, type) if type.kind == FLOAT else signed(bits, type.bits)}){spoiled}"
