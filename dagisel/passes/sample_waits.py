"""Inserts gfx12's waits for samples and rays, which have counters of their own. It runs just before `insert_waits`.

image_sample v[0:3], ...             image_sample v[0:3], ...
global_load_b32 v4, ...       ->     global_load_b32 v4, ...
v_add_f32 v0, v0, v1                 s_wait_samplecnt 0x0
                                     v_add_f32 v0, v0, v1
"""

from typing import Final

from dagisel.isa.counters import LARGEST
from dagisel.isa.inst import Inst
from dagisel.isa.table import BVH, CALL, SAMPLES
from dagisel.mir.causes import Cause
from dagisel.mir.flow import rewrite_forward
from dagisel.mir.model import LOADS, ORDER, MachineFunction, MachineInst
from dagisel.mir.registers import noted
from dagisel.passes.waits import is_system_store, later_than, merge_pending, note_issue

_COUNTERS: Final = {SAMPLES: "samplecnt", BVH: "bvhcnt"}


def insert_sample_waits(machine: MachineFunction, effects: int) -> None:
    """`effects` are those of all the function's instructions."""
    for effect, name in _COUNTERS.items():
        if effects & effect:
            nothing: tuple[int, ...] = ()
            rewrite_forward(machine.labels, nothing, _Counter(machine, effect, name).transfer, merge_pending)


class _Counter:
    def __init__(self, machine: MachineFunction, effect: int, name: str) -> None:
        self.effect = effect
        self.wait = machine.subtarget.isa[f"s_wait_{name}"]
        self.weakest = LARGEST[name] - 1
        self.system_store_hazard = "system_store_hazard" in machine.subtarget.features
        self.causes = machine.causes

    def transfer(self, insts: list[Inst], state: tuple[int, ...]) -> tuple[list[Inst], tuple[int, ...]]:
        pending = list(state)
        out: list[Inst] = []
        for inst in insts:
            assert isinstance(inst, MachineInst)
            cause = self._cause(inst, pending) if pending else None
            if cause is not None:
                count = min(later_than(pending, cause.registers), self.weakest) if cause.kind == "loaded" else 0
                out.append(noted(MachineInst(self.wait, [], [], {"simm16": count})))
                del pending[: len(pending) - count]
                if self.causes is not None:
                    self.causes[out[-1]] = [cause]
            out.append(inst)
            if inst.op.effects & self.effect:
                note_issue(pending, inst.writes)
            elif inst.op.effects & CALL:  # the callee waits as it starts
                pending = []
        return out, tuple(pending)

    def _cause(self, inst: MachineInst, pending: list[int]) -> Cause | None:
        if inst.op is ORDER:
            return Cause("order", inst) if inst.fields["counters"] & LOADS else None
        if self.system_store_hazard and is_system_store(inst):
            return Cause("system-store", inst)
        awaited = 0
        for written in pending:
            awaited |= written & (inst.reads | inst.writes)
        return Cause("loaded", inst, awaited) if awaited else None
