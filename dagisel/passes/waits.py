"""Inserts the waits on memory counters, each as late and as weak as it can be (docs/hazards.md).

A wait takes some cycles even if all has landed. So one that would closely follow another joins it, and what a loop
needs of earlier loads is awaited before the loop, unless that would keep the loop's own loads from overlapping them.

For each counter whose operations finish in order, the state lists the registers that each pending one writes, latest
last. Scalar loads and messages finish in any order, so for them one set is enough.
"""

from typing import Final, NamedTuple

from dagisel.host import NO_FORK
from dagisel.ir.types import CONSTANT
from dagisel.isa.costs import costs_of
from dagisel.isa.counters import LARGEST, pack_combined, pack_waitcnt
from dagisel.isa.inst import NULL, Inst, register
from dagisel.isa.table import (
    ATOMIC,
    BARRIER,
    BRANCH,
    BVH,
    CALL,
    ENDS,
    INVALIDATE,
    LDS,
    LOAD,
    MESSAGE,
    SAMPLES,
    SMEM,
    STORE,
    TIED,
    VALU,
    VMEM,
    WRITEBACK,
)
from dagisel.mir.causes import Cause
from dagisel.mir.flow import rewrite_forward
from dagisel.mir.model import (
    IS_ASSEMBLY,
    LDS_ACCESSES,
    LOADS,
    ORDER,
    ORDERED,
    SCALAR_LOADS,
    STORES,
    SYSTEM,
    MachineFunction,
    MachineInst,
)
from dagisel.mir.registers import SGPR_BITS, bits_of, noted

_NO_WAIT: Final = LARGEST["loadcnt"]  # the counters of stores and LDS are as wide
# Bits that are no register's.
_SAMPLED: Final = 1 << 252  # a sample or a ray, whose result may overtake a load's or fall behind it
_PENDING: Final = 1 << 254
_READS_WRITABLE: Final = 1 << 255  # a scalar load of memory that this wave may store to
_IS_FIXED: Final = IS_ASSEMBLY | ORDERED
_NEAR: Final = 6  # cycles between two waits that are joined


class _State(NamedTuple):
    loads: tuple[int, ...] = ()
    lds: tuple[int, ...] = ()
    scalar: int = 0
    stores: bool = False
    flat: bool = False  # a flat access is pending, and either of its counters may fall first


class _Wait(NamedTuple):
    """Where its instructions are, and its counts."""

    start: int
    end: int
    loads: int
    lds: int
    scalar: bool


def merge_pending(one: tuple[int, ...], other: tuple[int, ...]) -> tuple[int, ...]:
    """Only the latest access to write a register matters. Dropping the rest lets a loop settle in few rounds."""
    if len(one) < len(other):
        one, other = other, one
    merged = []
    seen = needed = 0
    for count in range(1, len(one) + 1):
        written = (one[-count] | other[-count] if count <= len(other) else one[-count]) & ~seen
        merged.append(written)
        seen |= written
        needed = count if written or count == 1 else needed
    return tuple(reversed(merged[:needed]))


def _join(a: _State, b: _State) -> _State:
    return _State(
        merge_pending(a.loads, b.loads),
        merge_pending(a.lds, b.lds),
        a.scalar | b.scalar,
        a.stores or b.stores,
        a.flat or b.flat,
    )


def later_than(pending: list[int], registers: int) -> int:
    for count, written in enumerate(reversed(pending)):
        if written & registers:
            return min(count, _NO_WAIT - 1)
    return _NO_WAIT


def note_issue(pending: list[int], written: int) -> None:
    pending.append(written)
    if len(pending) > _NO_WAIT:
        pending[:2] = [pending[0] | pending[1]]


def _drain_after_each_access(machine: MachineFunction) -> None:
    """For +precise-memory, under which a fault must be reported at the instruction that caused it."""
    for label in machine.labels:
        code: list[Inst] = []
        for inst in label.insts:
            code.append(inst)
            if inst.op.effects & (LOAD | STORE | ATOMIC):
                code.append(MachineInst(ORDER, [], [], {"counters": LOADS | STORES | LDS_ACCESSES | SCALAR_LOADS}))
        label.insts = code


def _await_before_loops(machine: MachineFunction) -> None:
    """Ends the way into each innermost loop with an order for no counter, which reads what the loop does."""
    labels = machine.labels
    places = {label: at for at, label in enumerate(labels)}
    done = 0
    for at, label in enumerate(labels):
        target = label.insts[-1].target if label.insts else None
        if target is None or not done < places[target] <= at:
            continue
        before, done = labels[places[target] - 1], at
        if before.insts and before.insts[-1].op.effects & (BRANCH | ENDS):
            continue
        touched, has_loads = 0, False
        for inside in labels[places[target] : at + 1]:
            for inst in inside.insts:
                assert isinstance(inst, MachineInst)
                touched |= inst.reads | inst.writes
                has_loads |= inst.op.unit == VMEM and bool(inst.defs)
        order = MachineInst(ORDER, [], [], {"counters": 0})
        order.reads = touched & SGPR_BITS if has_loads else touched
        before.insts.append(order)


def insert_waits(machine: MachineFunction) -> None:
    if machine.subtarget.optimize:
        _await_before_loops(machine)
    if machine.subtarget.precise_memory:
        _drain_after_each_access(machine)
    if "split_counters" in machine.subtarget.features:
        effects = 0
        for label in machine.labels:
            for inst in label.insts:
                effects |= inst.op.effects
        if effects & (SAMPLES | BVH):
            with NO_FORK:
                from dagisel.passes.sample_waits import insert_sample_waits

            insert_sample_waits(machine, effects)
    unknown = _State((0,), (0,), _PENDING, True)
    rewrite_forward(machine.labels, _State() if machine.is_entry else unknown, _Waits(machine).transfer, _join)


class _Waits:
    def __init__(self, machine: MachineFunction) -> None:
        features = machine.subtarget.features
        self.isa = machine.subtarget.isa
        self.split = "split_counters" in features
        self.ordered_loads = "ordered_loads" in features
        self.system_store_hazard = "system_store_hazard" in features
        self.is_called = not machine.is_entry
        self.causes = machine.causes
        self.joins = machine.subtarget.optimize
        self.costs = costs_of(machine.subtarget.chip)

    def transfer(self, insts: list[Inst], state: _State) -> tuple[list[Inst], _State]:
        loads, lds, scalar, stores, flat = list(state.loads), list(state.lds), state.scalar, state.stores, state.flat
        pending = scalar
        for written in loads + lds:
            pending |= written
        out: list[Inst] = []
        drain = 0
        drainers: list[Inst] = []
        last: _Wait | None = None  # if only arithmetic has come since
        for inst in insts:
            assert isinstance(inst, MachineInst)
            op = inst.op
            unit, effects = op.unit, op.effects
            touched = inst.reads | inst.writes
            if op is ORDER:
                drain |= inst.fields["counters"]
                drainers.append(inst)
                if inst is not insts[-1]:
                    continue
            elif unit == VMEM and effects & (STORE | ATOMIC):
                touched |= _READS_WRITABLE if op.format != "SCRATCH" else 0
                if self.system_store_hazard and is_system_store(inst):
                    drain |= LOADS | STORES | SCALAR_LOADS
                    drainers.append(inst)
            if drain or touched & pending:
                # A load that lands in order may overwrite another's result, or fill its other half.
                in_order = self.ordered_loads and unit == VMEM and effects & LOAD and op.format != "FLAT" and not flat
                in_order = in_order and not (effects & (SAMPLES | BVH) or pending & _SAMPLED)
                needed = bits_of(inst.uses[: len(op.sources)]) if effects & TIED else inst.reads
                load_count = 0 if drain & LOADS and loads else later_than(loads, needed if in_order else touched)
                lds_count = 0 if drain & LDS_ACCESSES and lds else later_than(lds, touched)
                wait_scalar = scalar & touched != 0 or drain & SCALAR_LOADS != 0 and scalar != 0
                if not self.split and (wait_scalar or scalar and lds_count != _NO_WAIT):
                    lds_count, wait_scalar = 0, True
                if flat:
                    load_count, lds_count = (count if count == _NO_WAIT else 0 for count in (load_count, lds_count))
                wait_stores = stores and drain & STORES != 0
                if last is not None and not drain and self._is_near(out[last.end :]):
                    load_count, lds_count = min(load_count, last.loads), min(lds_count, last.lds)
                    wait_scalar |= last.scalar
                    start, end = last.start, last.end
                else:
                    start = end = len(out)
                waits = self._waits(load_count, lds_count, wait_scalar, wait_stores, not out and drain != 0)
                if self.causes is not None:
                    causes = [Cause("order" if each.op is ORDER else "system-store", each) for each in drainers]
                    causes += self.causes[out[start]] if start < end else []
                    self.causes.update(dict.fromkeys(waits, [*causes, Cause("loaded", inst, touched & pending)]))
                drainers.clear()
                out[start:end] = waits
                if waits or drain:
                    last = None if drain else _Wait(start, start + len(waits), load_count, lds_count, wait_scalar)
                del loads[: max(0, len(loads) - load_count)], lds[: max(0, len(lds) - lds_count)]
                scalar, stores, flat = (
                    0 if wait_scalar else scalar,
                    stores and not wait_stores,
                    flat and bool(loads or lds),
                )
                pending, drain = scalar, 0
                for written in loads + lds:
                    pending |= written
            if op is not ORDER:
                out.append(inst)
            if last is not None and (unit > VALU or effects & (CALL | MESSAGE | BARRIER) or inst.flags & _IS_FIXED):
                last = None
            if unit == VMEM:
                if effects & (SAMPLES | BVH):
                    if self.split:
                        continue
                    note_issue(loads, inst.writes | _SAMPLED)
                    pending |= _SAMPLED
                elif inst.defs or effects & INVALIDATE and self.split:
                    note_issue(loads, inst.writes)
                elif effects & (STORE | ATOMIC | WRITEBACK):
                    stores = True
                if op.format == "FLAT":
                    note_issue(lds, inst.writes)
                    flat = True
            elif unit == LDS:
                note_issue(lds, inst.writes)
            elif unit == SMEM or effects & MESSAGE:
                scalar |= inst.writes | _PENDING | (_READS_WRITABLE if _may_be_overwritten(inst) else 0)
                pending |= scalar
            else:
                if effects & CALL:  # the callee waits for everything but stores, on entry and before it returns
                    loads, lds, scalar, stores, flat, pending = [], [], 0, True, False, 0
                continue
            pending |= inst.writes
        return out, _State(tuple(loads), tuple(lds), scalar, stores, flat)

    def _is_near(self, between: list[Inst]) -> bool:
        return self.joins and len(between) <= _NEAR and sum([self.costs.of(inst.op).pipe for inst in between]) <= _NEAR

    def _waits(self, loads: int, lds: int, scalar: bool, stores: bool, at_start: bool) -> list[Inst]:
        waits: list[tuple[str, int]] = []
        if not self.split:
            waits += [("s_waitcnt", pack_waitcnt(loads, lds))] if min(loads, lds) != _NO_WAIT else []
            waits += [("s_waitcnt_vscnt", 0)] if stores else []
        else:
            memory = [
                (name, count)
                for name, count in (("loadcnt", loads), ("storecnt", 0 if stores else _NO_WAIT))
                if count != _NO_WAIT
            ]
            if lds != _NO_WAIT:
                memory[:1] = [(f"{memory[0][0]}_dscnt", pack_combined(memory[0][1], lds)) if memory else ("dscnt", lds)]
            waits = [(f"s_wait_{name}", count) for name, count in memory] + ([("s_wait_kmcnt", 0)] if scalar else [])
            if at_start and self.is_called and scalar and loads == lds == 0:  # the caller may have sampled or exported
                waits += [("s_wait_expcnt", 0), ("s_wait_samplecnt", 0), ("s_wait_bvhcnt", 0)]
        if not self.split and at_start and self.is_called and scalar and loads == 0:
            waits[0] = ("s_waitcnt", 0)
        return [
            noted(
                MachineInst(
                    self.isa[name], [], [register(NULL)] if name == "s_waitcnt_vscnt" else [], {"simm16": count}
                )
            )
            for name, count in waits
        ]


def is_system_store(inst: MachineInst) -> bool:
    is_atomic = inst.access is not None and inst.access.ordering is not None
    return inst.op.effects & STORE != 0 and inst.fields.get("scope") == SYSTEM and not is_atomic


def _may_be_overwritten(inst: MachineInst) -> bool:
    access = inst.access
    return inst.op.unit == SMEM and (access is None or access.space != CONSTANT or access.family == "s_buffer")
