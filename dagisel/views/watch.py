"""One compilation of one function, with all that the views want to know of each pass."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import PurePath
from typing import Final

from dagisel.dag.declined import cite
from dagisel.dag.graph import Dag, Legalizer
from dagisel.dag.node import Node
from dagisel.dag.text import printable
from dagisel.emit.assembly import print_assembly
from dagisel.emit.program import Kernel, Program
from dagisel.errors import CompileError
from dagisel.ir.debug import SourcePoint, debug_info
from dagisel.ir.model import Block, Value
from dagisel.ir.types import BF16, F16, VECTOR, Type
from dagisel.isa.inst import Inst, Operand
from dagisel.isa.printer import register_name
from dagisel.mir import forms
from dagisel.mir.access import Access
from dagisel.pipeline import AFTER, MACHINE_PASSES, Job, Observer, last_to_run
from dagisel.rules.parse import Rule
from dagisel.rules.ruleset import LEGALIZE
from dagisel.views.divergence import Divergence
from dagisel.views.lineage import Lineage
from dagisel.views.listing import Listing
from dagisel.views.names import NO_KEY, key_of
from dagisel.views.nodes import node_of, registers_of, values_of
from dagisel.views.selection import Run, Selection
from dagisel.views.subject import Subject

_LAST_VIRTUAL: Final = [name for name, stage in AFTER.items() if stage.form == forms.VIRTUAL][-1]


class Watch:
    """If the function fails after analysis, `failure` says why, and what was seen until then still serves."""

    job: Job
    divergence: Divergence

    def __init__(self, subject: Subject, function: str, *others: Observer) -> None:
        self.subject = subject
        self.names = subject.names(function)
        self.failure: CompileError | None = None
        self.selection: Selection | None = None
        self.lineage = Lineage()
        self.runs: dict[Inst, Run] = {}
        self.values: dict[int, list[Value]] = {key: [value] for key, value in self.names.values.items()}
        self.history: dict[int, list[str]] = {}  # what the IR passes and the legalizer did
        self.rules: dict[int, list[Rule]] = {}
        self.nodes: dict[int, list[Node]] = {}
        self.pieces: dict[int, list[tuple[str, int]]] = {}  # each access's root and size, before any are merged
        self.moved: dict[Node, str] = {}  # the pass that took it to another block
        self._whole: set[Operand] = set()  # the temps that hold IR values, and not steps towards them
        self._homes: dict[Node, Block] = {}
        self._debug = debug_info(subject.module, self.names.function)
        self._others = others
        self._program: Program | None = None
        try:
            self._program = subject.run(function, "", self._observe).program
        except CompileError as error:
            if not hasattr(self, "divergence"):
                raise
            self.failure = error
        for value, rule in self.job.rewrites or ():
            self.rules.setdefault(key_of(value), []).append(rule)

    @cached_property
    def _module(self) -> Program | None:
        """All of it, unless another function fails."""
        return self._program and (self.subject.program or self._program)

    @cached_property
    def listing(self) -> Listing | None:
        if self._module is None:
            return None
        is_alone = self._module is self._program
        return Listing(
            print_assembly(self._module).split("\n") if is_alone else self.subject.assembly, self.job.machine
        )

    @property
    def kernel(self) -> Kernel | None:
        functions = self._module.functions if self._module else []
        return next((each.kernel for each in functions if each.symbol.name == self.job.name), None)

    def _observe(self, name: str, job: Job) -> None:
        self.job = job
        if AFTER[name].form < forms.DAG:
            self._note_changes(name)
        elif name in MACHINE_PASSES:
            self._note_machine(name, job)
        else:
            self._note_nodes(name, job.context.dag)
        if name in ("analyze", "build"):
            self.divergence = Divergence(job, self.names)
        if name == "analyze":
            job.rewrites = []
            job.legalizer = self._watching(job.legalizer)
        for observe in self._others:
            observe(name, job)

    def _note_changes(self, name: str) -> None:
        before, self.values = self.values, {}
        for value in values_of(self.job.function):
            self.values.setdefault(key_of(value), []).append(value)
        for key, old in before.items():
            ops = [value.op for value in self.values.get(key, ())]
            if ops != [value.op for value in old]:
                listed = ", ".join(op if count == 1 else f"{count} {op}" for op, count in Counter(ops).items())
                change = f"replaced it with {listed}" if ops else "removed it"
                self.history.setdefault(key, []).append(f"The {name} pass {change}.")

    def _note_nodes(self, name: str, dag: Dag) -> None:
        for node in (node for nodes in dag.nodes for node in nodes):
            if self._homes.setdefault(node, node.block) is not node.block:
                self.moved[node], self._homes[node] = name, node.block
            if name == "legalize" and isinstance(node.detail, Access) and node.shape is not None:
                self.pieces.setdefault(key_of(node.source), []).append((node.shape.op, node.detail.size))

    def _note_machine(self, name: str, job: Job) -> None:
        self.lineage.observe(name, job.machine)
        if not is_last_before_allocation(name, job):
            return
        self.selection = Selection(job, self.names)
        for run in self.selection.runs:
            for inst in run.insts:
                self.runs[inst], origin = run, self.lineage.origins[inst]
                own = [key_of(run.node.source)] if run.node is not None else origin.keys
                served = dict.fromkeys(own + sorted(run.vertex.keys) + origin.keys)
                origin.keys = [key for key in served if key in self.names.values]
        keys: dict[Operand, int] = {}
        for node in (node for nodes in job.context.dag.nodes for node in nodes if node.uses):
            self.nodes.setdefault(key_of(node.source), []).append(node)
            keys.update({part: key_of(node.source) for part in node.parts if part is not None})
        for value in reversed(values_of(job.function)):  # of those that share registers, the first names them
            if key_of(value) != NO_KEY and (held := node_of(value)) is not None:
                keys.update(dict.fromkeys(registers_of(held), key_of(value)))
                self._whole.update(registers_of(held))
        self.lineage.name_temps({temp: key for temp, key in keys.items() if key in self.names.values})

    def _watching(self, legalize: Legalizer) -> Legalizer:
        def watched(dag: Dag, op: str, type: Type, args: tuple[Node, ...], flags: int) -> Node:
            assert dag.rewrites is not None
            history = self.history.setdefault(key_of(dag.source), [])
            place, first = len(history), len(dag.rewrites)
            result = legalize(dag, op, type, args, flags)
            applied = [rule for _, rule in dag.rewrites[first : first + 1]]
            own = [rule for rule in applied if rule.pattern.name == op and dag.rules.stage_of(rule) == LEGALIZE]
            nested = any(cite(rule) in line for rule in own for line in history[place:])
            how = f"the rule {cite(own[0])} expanded it" if own and not nested else _method(op, type, args)
            operand = args[-1].type if op == "select" else args[0].type
            what = type if operand is type else operand if type.scalar.bits == 1 else f"{operand} to {type}"
            history.insert(place, f"{op} on {what} is not legal on {dag.subtarget.chip.name}, so {how}.")
            return result

        return watched

    def source_point(self, key: int) -> SourcePoint | None:
        point = self._debug.point(key) if self._debug else None
        return point if point and point[1] else None

    def phrase(self, key: int) -> str:
        """With its place in the source, if there is debug information."""
        point = self.source_point(key)
        return self.names.phrase(key) + (f" at {printable(PurePath(point[0]).name)}:{point[1]}" if point else "")

    def held(self, temps: Sequence[Operand]) -> str:
        """What is in these temps, for a sentence."""
        return listed(list(dict.fromkeys(map(self._held, temps))))

    def _held(self, temp: Operand) -> str:
        lineage = self.lineage
        temp = lineage.original(temp)
        key = lineage.temp_keys.get(temp, NO_KEY)
        if key in self.names.values:
            is_branch = self.names.values[key].op in ("br", "switch")
            part = "" if temp in self._whole else "a value kept for " if is_branch else "a step towards "
            return part + self.names.phrase(key)
        if temp in lineage.inputs:
            return f"the input that arrives in {register_name(lineage.inputs[temp].code)}"
        return "a value that the compiler added"


def is_last_before_allocation(name: str, job: Job) -> bool:
    return name == last_to_run(_LAST_VIRTUAL, job.subtarget.options)


def listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def _method(op: str, type: Type, args: tuple[Node, ...]) -> str:
    """How the legalizer deals with an operation that no rule expands."""
    if type.kind >= VECTOR:
        return "it was split into elements or dwords"
    if op in ("zext", "sext", "trunc"):
        return "it became a use of 32-bit registers, masked or shifted if need be"
    if op in ("udiv", "urem", "sdiv", "srem") and args[1].op == "const":
        return "the division by a constant became multiplications and shifts"
    if op == "select":
        return "it became a select on each register"
    is_half = any(node.type in (F16, BF16) for node in args) or type in (F16, BF16)
    return "it was done in f32" if is_half else "it was widened to a legal type"
