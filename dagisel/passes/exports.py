"""The exports pass: the waits and hazards of exports and parameter loads, which count on expcnt (docs/hazards.md).

An export reads its VGPRs and EXEC some time after it is issued. Parameter loads land in order among themselves, and
the hardware does not hold one back for earlier readers of its register. Most of their waits are fields.

    v2 = lds_param_load attr0.x               v2 = lds_param_load attr0.x wait_vdst:15
    v3 = lds_param_load attr0.y      ->       v3 = lds_param_load attr0.y wait_vdst:15
    v4 = v_interp_p10_f32 v2, v0, v2          v4 = v_interp_p10_f32 v2, v0, v2 wait_exp:1
"""

from itertools import zip_longest
from typing import Final, NamedTuple

from dagisel.isa.counters import LARGEST, pack_depctr
from dagisel.isa.inst import NULL, Inst, register
from dagisel.isa.table import CALL, ENDS, EXPORT, LDS, LDS_DIRECT, TRANS, VALU, VMEM
from dagisel.mir.causes import Cause
from dagisel.mir.flow import falls_through, rewrite_forward
from dagisel.mir.model import IS_ASSEMBLY, MachineFunction, MachineInst
from dagisel.mir.registers import EXEC_BITS, VGPR_BITS, noted

_NO_WAIT: Final = LARGEST["expcnt"]
_FAR: Final = LARGEST["va_vdst"]  # vector instructions
_IS_TRANS: Final = 1  # a bit that is no VGPR's
_NORMAL_PRIORITY: Final = 2
_HIGHEST_PRIORITY: Final = 3


class _State(NamedTuple):
    loads: tuple[int, ...] = ()  # what each pending parameter load writes, latest first
    exported: int = 0  # what pending exports have yet to read
    by_valu: tuple[int, ...] = ()  # the VGPRs of the latest vector instructions, latest first
    by_memory: int = 0  # those of the accesses since the last of them


def _merge(one: tuple[int, ...], other: tuple[int, ...]) -> tuple[int, ...]:
    return tuple([a | b for a, b in zip_longest(one, other, fillvalue=0)])


def _join(a: _State, b: _State) -> _State:
    return _State(
        _merge(a.loads, b.loads), a.exported | b.exported, _merge(a.by_valu, b.by_valu), a.by_memory | b.by_memory
    )


_AFTER_OTHER_CODE: Final = _State((), 0, (VGPR_BITS,), VGPR_BITS)


def guard_exports(machine: MachineFunction) -> None:
    exports = _Exports(machine)
    rewrite_forward(machine.labels, _State() if machine.is_entry else _AFTER_OTHER_CODE, exports.transfer, _join)
    is_compute = machine.is_kernel or machine.convention == "amdgpu_cs"
    if "export_priority_hazard" in machine.subtarget.features and not is_compute:
        exports.lower_priority(any(inst.op.unit == EXPORT for inst in machine.instructions()))


class _Exports:
    def __init__(self, machine: MachineFunction) -> None:
        self.machine = machine
        self.isa = machine.subtarget.isa
        self.is_split = "split_counters" in machine.subtarget.features
        last = machine.labels[-1]
        self.runs_on = last.insts if falls_through(last) else None  # into the code that takes a shader's results

    def _make(self, name: str, value: int, cause: Cause) -> MachineInst:
        op = self.isa[name]
        inst = noted(MachineInst(op, [], [register(NULL)] * len(op.sources), {"simm16": value}))
        if self.machine.causes is not None:
            self.machine.causes[inst] = [cause]
        return inst

    def _wait(self, count: int, cause: Cause) -> MachineInst:
        return self._make("s_wait_expcnt" if self.is_split else "s_waitcnt_expcnt", count, cause)

    def transfer(self, insts: list[Inst], state: _State) -> tuple[list[Inst], _State]:
        loads, exported, by_valu, by_memory = state
        out: list[Inst] = []
        for inst in insts:
            assert isinstance(inst, MachineInst)
            op, is_ours = inst.op, not inst.flags & IS_ASSEMBLY
            leaves = op.effects & (CALL | ENDS) and op.name != "s_endpgm"
            touched = -1 if leaves else inst.reads | inst.writes
            count = next((at for at, written in enumerate(loads) if written & touched), _NO_WAIT)
            overwritten = exported if leaves else exported & inst.writes
            if overwritten or exported and count != _NO_WAIT:  # the two kinds finish in any order
                count = 0
            if op.format == "VINTERP" and is_ours:
                inst.fields = inst.fields | {"wait_exp": count}
            elif count != _NO_WAIT:
                kind = "export-source" if overwritten else "parameter"
                out.append(self._wait(count, Cause(kind, inst, 0 if leaves else overwritten or touched & sum(loads))))
            loads, exported = loads[:count], exported if count else 0
            if op.unit == LDS_DIRECT:
                is_read = by_memory & inst.writes != 0
                if is_ours:
                    inst.fields = inst.fields | {"wait_va_vdst": _distance(by_valu, inst.writes)}
                if is_ours and self.is_split:
                    inst.fields = inst.fields | {"wait_vm_vsrc": int(not is_read)}
                elif is_read:
                    cause = Cause("parameter-overwrite", inst, inst.writes)
                    out.append(self._make("s_waitcnt_depctr", pack_depctr(vm_vsrc=0), cause))
                by_memory = 0 if is_read else by_memory
                loads = (inst.writes, *loads)
                if len(loads) > _NO_WAIT:
                    loads = (*loads[: _NO_WAIT - 1], loads[-2] | loads[-1])
            elif op.unit == EXPORT:
                exported, by_valu, by_memory = exported | inst.reads & VGPR_BITS | EXEC_BITS, (), 0
            elif op.unit == VALU:
                own = touched & VGPR_BITS | (_IS_TRANS if op.effects & TRANS else 0)
                by_valu, by_memory = (own, *by_valu[: _FAR - 1]), 0
            elif op.unit == VMEM or op.unit == LDS:
                by_valu, by_memory = (), by_memory | touched & VGPR_BITS
            elif op.effects & CALL:
                loads, exported, by_valu, by_memory = _AFTER_OTHER_CODE
            out.append(inst)
        if insts is self.runs_on and (loads or exported):
            out.append(self._wait(0, Cause("export-source" if exported else "parameter")))
        return out, _State(loads, exported, by_valu, by_memory)

    def lower_priority(self, has_exports: bool) -> None:
        """The shader runs at a raised priority, which drops for a moment after each run of exports."""
        machine = self.machine
        if not has_exports and not machine.frame.has_calls:
            return
        for label in machine.labels:
            out: list[Inst] = []
            for at, inst in enumerate(label.insts):
                out.append(inst)
                following = label.insts[at + 1].op if at + 1 < len(label.insts) else None
                if inst.op.name == "s_setprio" and inst.fields.get("simm16", 0) < _NORMAL_PRIORITY:
                    inst.fields = {"simm16": min(inst.fields.get("simm16", 0) + _NORMAL_PRIORITY, _HIGHEST_PRIORITY)}
                elif inst.op.unit == EXPORT and (following is None or following.unit != EXPORT):
                    cause = Cause("export-priority", inst)
                    goes_on = following is None or following.name != "s_endpgm"
                    out += [self._make("s_setprio", 0, cause), *[self._wait(0, cause)] * goes_on]
                    out += [self._make("s_nop", 0, cause), self._make("s_nop", 0, cause)]
                    out += [self._make("s_setprio", _NORMAL_PRIORITY, cause)] * goes_on
            label.insts = out
        if machine.convention != "amdgpu_gfx":
            machine.labels[0].insts.insert(0, self._make("s_setprio", _NORMAL_PRIORITY, Cause("export-priority")))


def _distance(by_valu: tuple[int, ...], written: int) -> int:
    """How many vector instructions may still be under way. A transcendental one finishes out of order."""
    passed = 0
    for at, touched in enumerate(by_valu):
        passed |= touched
        if touched & written:
            return 0 if passed & _IS_TRANS else at
    return _FAR
