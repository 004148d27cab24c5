"""Why a value is divergent: the shortest path to it from a source, through operands, branches and loop exits."""

from collections import deque
from typing import Final, NamedTuple

from dagisel.analysis.divergence import divergent_loop_left, near_and_far
from dagisel.analysis.waiting import is_direct
from dagisel.dag.text import printable
from dagisel.ir.intrinsics import intrinsic_of
from dagisel.ir.model import DIVERGENT, Block, Value
from dagisel.ir.types import FLAT, PRIVATE
from dagisel.pipeline import Job
from dagisel.views.names import Names, key_of
from dagisel.views.nodes import values_of

_LONGEST_RUN: Final = 12  # of plain uses in a row that are spelled out


class Step(NamedTuple):
    cause: Value
    effect: Value
    kind: str  # data, control or temporal
    carried: Value | None = None  # of a temporal step: the value that leaves the loop


class Divergence:
    def __init__(self, job: Job, names: Names) -> None:
        self.job = job
        self.names = names
        self._sources: dict[Value, str] = {}
        self._steps: dict[Value, Step] = {}
        self._parkers: dict[Block, list[Block]] = {}
        onward: dict[Value, list[Step]] = {}
        for value in values_of(job.function):
            if value.level != DIVERGENT:
                continue
            if reason := self._source(value):
                self._sources[value] = reason
                continue
            for step in self._causes(value):
                onward.setdefault(step.cause, []).append(step)
        pending = deque(self._sources)
        while pending:
            for step in onward.get(pending.popleft(), ()):
                if step.effect not in self._steps:
                    self._steps[step.effect] = step
                    pending.append(step.effect)

    def _source(self, value: Value) -> str:
        op = value.op
        if op == "argument":
            return "is an argument that is not inreg, so each lane passes its own"
        if op == "intrinsic" and intrinsic_of(value).level == "divergent":
            return f"is llvm.{printable(value.text)}, which gives each lane its own result"
        if op in ("atomicrmw", "cmpxchg"):
            return "is an atomic operation, where each lane sees what the one before it left"
        if op == "call":
            return "is a call, which may return another value to each lane"
        if op == "asm":
            return "is inline assembly that writes a VGPR"
        if op == "load" and (space := self.job.pointers.origin(value.args[0])[0]) in (FLAT, PRIVATE):
            memory = "private memory" if space == PRIVATE else "a flat address, which may be in private memory"
            return f"loads from {memory}, where each lane has its own bytes"
        return ""

    def _causes(self, value: Value) -> list[Step]:
        block = value.block
        assert block is not None
        steps = []
        for position, arg in enumerate(value.args):
            use = value.targets[position] if value.op == "phi" else block
            if arg.level == DIVERGENT:
                steps.append(Step(arg, value, "data"))
            elif arg.block is not None and (loop := divergent_loop_left(arg.block, use)):
                exits = [self.job.function.blocks[index] for index in loop.waiting]
                parkers = [parker for target in exits for parker in self._branches_behind(target)]
                inside = [parker for parker in parkers if loop.contains(parker)]
                steps += [Step(parker.insts[-1], value, "temporal", arg) for parker in inside or parkers]
        if value.op == "phi" and block.is_masked:
            for parker in self._branches_behind(block):
                leaves_loop = parker.loop is not None and not parker.loop.contains(block)
                steps.append(Step(parker.insts[-1], value, "temporal" if leaves_loop else "control"))
        return steps

    def _branches_behind(self, target: Block) -> list[Block]:
        """The blocks whose divergent branches make lanes wait at `target`, directly or by being jumped over."""
        if target not in self._parkers:
            found: list[Block] = []
            seen, pending = {target}, [target]
            while pending and not found:
                block = pending.pop(0)
                for pred in block.preds:
                    waiting = pred.still_waiting
                    if pred.diverges and near_and_far(pred)[1] is block:
                        found.append(pred)
                    elif not is_direct(waiting, pred.index, block.index):
                        passed = self.job.function.blocks[waiting[0]]
                        pending += [passed] if passed not in seen else []
                        seen.add(passed)
            self._parkers[target] = found
        return self._parkers[target]

    def path(self, value: Value) -> list[str]:
        """A sentence for the source and one for each step from there."""
        steps = []
        while value in self._steps:
            steps.append(self._steps[value])
            value = steps[-1].cause
        if value not in self._sources:
            return []
        lines = [f"{self._phrase(value)} {self._sources[value]}."]
        run: list[str] = []
        for step in reversed(steps):
            if step.kind != "data":
                lines += [*shortened(run), self._sentence(step)]
                run = []
            elif key_of(step.cause) != key_of(step.effect):
                run.append(self._sentence(step))
        return [line[0].upper() + line[1:] for line in lines + shortened(run)]

    def _phrase(self, value: Value) -> str:
        if key_of(value) in self.names.values or value.block is None:
            return self.names.phrase(key_of(value))
        noun = "branch" if value.op == "br" else value.op
        return f"the {noun} that the compiler added in {self.names.block(value.block)}"

    def _sentence(self, step: Step) -> str:
        effect, cause = self._phrase(step.effect), self.names.name(key_of(step.cause)) or "that"
        if step.kind == "control":
            return f"{effect} is a phi where lanes that parted at that branch meet again, by different edges."
        if step.kind == "temporal":
            what = f"uses {self._phrase(step.carried)}" if step.carried else "is a phi"
            return f"{effect} {what} after a loop that lanes leave in different iterations, because of that branch."
        if step.effect.op == "br":
            return f"{effect} tests {cause}, so lanes go different ways."
        is_address = step.effect.op in ("load", "store") and step.effect.args[0] is step.cause
        return f"{effect} {'takes its address from' if is_address else 'uses'} {cause}."


def shortened(run: list[str]) -> list[str]:
    if len(run) <= _LONGEST_RUN:
        return run
    return [*run[:4], f"{len(run) - 8} more instructions each use the one before.", *run[-4:]]
