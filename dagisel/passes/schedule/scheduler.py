"""Orders a block's units: first for few live registers, and then with loads moved up as far as registers allow.

The first order is driven by demand. Effects and the values that leave the block are taken as the IR has them, each
after what it needs, and a unit that frees a register runs as soon as it can.
"""

from typing import Final

from dagisel.isa.inst import SCALAR, VECTOR, Label, Operand
from dagisel.isa.table import DOUBLE, LOAD, SALU, SLOW, TRANS, VALU, VMEM
from dagisel.mir.model import EDGE, MachineFunction, MachineInst, Temp
from dagisel.passes.schedule.graph import NEVER, Dependences, Unit
from dagisel.passes.schedule.liveness import live_after_bodies
from dagisel.target.chips import MAX_WAVES_PER_SIMD
from dagisel.target.subtarget import Subtarget

_SPARE_VGPRS: Final = 6  # for what allocation loses to gaps between tuples
_WINDOW: Final = 32
_LOAD_LATENCY: Final = 320
_FURTHEST_HOIST: Final = 400
_MOST_SCALAR_AHEAD: Final = 48


def schedule_function(machine: MachineFunction) -> None:
    blocks, subtarget = machine.blocks, machine.subtarget
    graphs = [Dependences(block.labels[1].insts, subtarget.mode_varies) for block in blocks]
    has_loops = any(block.loop_last >= 0 for block in blocks)
    latches = {block.loop_last for block in blocks}
    loaded: set[Temp] = set()  # by earlier blocks
    loop_end = -1
    for block, graph, live in zip(blocks, graphs, live_after_bodies(blocks, graphs), strict=True):
        loop_end = max(loop_end, block.loop_last)
        is_in_loop = block.index <= loop_end
        units = graph.units
        if block.index in latches:
            _step_phis_last(graph, block.labels[2:])
        for unit in units if loaded and not is_in_loop else ():
            unit.earliest = 0 if loaded.isdisjoint(unit.inputs) else _LOAD_LATENCY // 2
        if block.succs:
            loaded.update([temp for unit in units if unit.effects & LOAD for temp in unit.outputs if temp.bank])
        order = _schedule(units, live, is_in_loop, is_in_loop or not has_loops, subtarget)
        block.labels[1].insts = [inst for unit in order for inst in unit.insts]


def _step_phis_last(graph: Dependences, tail: list[Label]) -> None:
    """A phi's next value can take its register only once the other readers of the phi are done."""
    needed = {earlier for unit in graph.units for earlier in unit.after}
    steps: dict[Operand, Unit] = {}
    for label in tail:
        for inst in label.insts:
            if isinstance(inst, MachineInst) and inst.op is EDGE:
                for phi, source in zip(inst.moves, inst.uses, strict=False):
                    step = graph.makers.get(source) if isinstance(source, Temp) else None
                    if step is not None and step not in needed:
                        steps[phi] = step
    last = set(steps.values())
    scalar_steps = {unit for phi, unit in steps.items() if phi.bank == SCALAR}
    for unit in graph.units:
        for temp in unit.inputs:
            # Between two steps, only a vector one goes before a scalar one, so that no cycle can form.
            if temp in steps and (unit not in last or temp.bank == SCALAR and unit not in scalar_steps):
                steps[temp].after.append(unit)


def _needs(unit: Unit) -> list[Unit]:
    """The unit and all that it still waits for, in an order that can run. They are marked done."""
    order = []
    stack = [unit]
    while stack:
        top = stack[-1]
        waiting = [earlier for earlier in top.after if not earlier.done]
        if waiting:
            stack += sorted(waiting, key=_position, reverse=True) if len(waiting) > 1 else waiting
            continue
        stack.pop()
        if not top.done:
            top.done = True
            order.append(top)
    return order


def _position(unit: Unit) -> int:
    return unit.position


def _in_source_order(units: list[Unit]) -> list[Unit]:
    order = []
    for unit in units:
        if not unit.done:
            for earlier in unit.after:
                if not earlier.done:
                    order += _needs(unit)
                    break
            else:
                unit.done = True
                order.append(unit)
    return order


class _Order:
    """An order with its loads moved up as far as its occupancy allows."""

    def __init__(self, units: list[Unit], profile: list[int], subtarget: Subtarget, least_budget: int = 0) -> None:
        chip, wave_size = subtarget.chip, subtarget.wave_size
        self.peak = max(profile)
        self.waves = chip.waves_for_vgprs(min(max(self.peak, least_budget) + _SPARE_VGPRS, 256), wave_size)
        self.before_hoisting = units
        self.budget = min(chip.vgprs_for_waves(self.waves, wave_size), subtarget.vgpr_limit) - _SPARE_VGPRS
        self.units = units
        if any(unit.is_load for unit in units):
            self.units = _hoist_loads(units, profile, self.budget, "ordered_loads" in subtarget.features)
        self.has_room = max(profile) + _WINDOW // 2 < self.budget

    def is_better(self, other: "_Order", is_hot: bool) -> bool:
        if is_hot and self.peak <= self.budget and other.peak <= other.budget:
            return _duration(self.units) * other.waves < _duration(other.units) * self.waves
        return self.peak < other.peak


def _schedule(units: list[Unit], kept: set[Temp], is_in_loop: bool, is_hot: bool, subtarget: Subtarget) -> list[Unit]:
    """`kept` are the VGPRs that outlive the block. A hot one's speed matters as much as the occupancy."""
    if len(units) < 3:
        return _in_source_order(units)
    for position, unit in enumerate(units):
        unit.position = position
    order = _in_source_order(units)
    best = _Order(order, _pressure(order, kept), subtarget)
    for by_depth in (False, True):
        if best.waves == MAX_WAVES_PER_SIMD and best.peak <= best.budget:
            break
        thrifty = _by_demand(units, _by_depth(order) if by_depth else [unit for unit in order if unit.is_root], kept)
        candidate = _Order(thrifty, _pressure(thrifty, kept), subtarget)
        if candidate.is_better(best, is_hot):
            best = candidate
    if not best.has_room and is_hot and not is_in_loop:
        order = best.before_hoisting  # fewer round trips to memory may be worth a step of occupancy
        roomier = _Order(order, _pressure(order, kept), subtarget, best.budget + 1)
        best = roomier if roomier.is_better(best, True) else best
    return _fill_stalls(best.units) if best.has_room else best.units


def _duration(order: list[Unit]) -> int:
    """The cycles that one wave would take."""
    ready: dict[Unit, int] = {}
    now = 0
    for unit in order:
        if unit.other_half is None:
            now = max(now, max([ready.get(earlier, 0) for earlier in unit.after], default=0))
        now += len(unit.insts)
        ready[unit] = now - 1 + _latency(unit)
    return now


def _latency(unit: Unit) -> int:
    op = unit.insts[-1].op if unit.insts else None
    if op is None or op.unit == SALU:
        return 2
    if op.unit == VALU:
        return 38 if op.effects & DOUBLE else 10 if op.effects & (TRANS | SLOW) else 5
    return _LOAD_LATENCY if op.unit == VMEM and unit.outputs else 20 if unit.outputs else 1


def _fill_stalls(order: list[Unit]) -> list[Unit]:
    """While the next unit waits for an operand, one of the few after it that need not wait goes first."""
    pending = order[::-1]
    result = []
    now = 0
    while pending:
        best, best_time = -1, NEVER
        for at in range(len(pending) - 1, max(len(pending) - _WINDOW, 0) - 1, -1):
            candidate = pending[at]
            time = now if now > candidate.earliest else candidate.earliest
            for earlier in candidate.after:
                if earlier.ready > time and (candidate.other_half is None or earlier.ready == NEVER):
                    time = earlier.ready
            if time < best_time:
                best, best_time = at, time
                if time == now:
                    break
        unit = pending.pop(best)
        now = best_time + len(unit.insts)
        unit.ready = now - 1 + _latency(unit)
        result.append(unit)
    return result


def _pressure(order: list[Unit], kept: set[Temp]) -> list[int]:
    """How many VGPRs are live after each unit."""
    profile = []
    live = set(kept)
    count = len(kept)
    for unit in reversed(order):
        profile.append(count)
        for temp in unit.outputs:
            if temp in live:
                count -= 1
        for temp in unit.inputs:
            if temp.bank == VECTOR and temp not in live:
                live.add(temp)
                count += 1
    return profile[::-1]


def _by_depth(order: list[Unit]) -> list[Unit]:
    """The effects, and between them the work on loaded values, taken a level at a time across its chains."""
    depths: dict[Unit, int] = {}
    goals: list[Unit] = []
    level: list[Unit] = []
    for unit in order:
        depth = max([depths.get(earlier, 0) for earlier in unit.after], default=0)
        if unit.is_root:
            goals += [*sorted(level, key=depths.__getitem__), unit]
            level = []
        elif unit.is_load:
            depths[unit] = int(unit.outputs[0].bank == VECTOR)
        elif depth:
            depths[unit] = depth + 1
            level.append(unit)
    return goals + sorted(level, key=depths.__getitem__)


def _by_demand(units: list[Unit], goals: list[Unit], kept: set[Temp]) -> list[Unit]:
    followers: dict[Unit, list[Unit]] = {unit: [] for unit in units}
    readers: dict[Temp, list[Unit]] = {}
    for unit in units:
        unit.done = False
        for temp in unit.inputs:
            readers.setdefault(temp, []).append(unit)
    blockers = {}
    for unit in units:
        earlier = [other for other in dict.fromkeys(unit.after) if other in followers]
        blockers[unit] = len(earlier)
        for other in earlier:
            followers[other].append(unit)
    unread = {temp: len(users) + (temp in kept) for temp, users in readers.items()}
    order: list[Unit] = []

    def run(first: Unit) -> None:
        pending = [first]
        while pending:
            unit = pending.pop()
            if unit.done or blockers[unit]:
                continue
            freed = sum(temp.bank for temp in unit.inputs if unread[temp] == 1)
            made = sum(temp.bank for temp in unit.outputs if temp in unread or temp in kept)
            if unit is not first and (freed < made or not freed):
                continue
            unit.done = True
            order.append(unit)
            for temp in unit.inputs:
                unread[temp] -= 1
                if unread[temp] == 1 and len(readers[temp]) < 64:
                    pending += readers[temp]
            for follower in followers[unit]:
                blockers[follower] -= 1
            pending += reversed(followers[unit])

    for root in goals + [unit for unit in units if not followers[unit]]:
        stack = [root]
        while stack:
            top = stack[-1]
            if top.done:
                stack.pop()
            elif blockers[top]:
                stack += sorted([other for other in top.after if not other.done], key=_position, reverse=True)
            else:
                run(stack.pop())
    return order


def _hoist_loads(order: list[Unit], profile: list[int], budget: int, in_order: bool) -> list[Unit]:
    """A load goes up with the arithmetic of its address, but never takes another access with it.

    `profile` is brought up to date. Unless loads return `in_order`, one that fills a register's second half must wait,
    and so goes after the others.
    """
    for position, unit in enumerate(order):
        unit.position, unit.done = position, False
    loads = [unit for unit in reversed(order) if unit.is_load]
    halves = set() if in_order else {load.other_half for load in loads if load.other_half}
    if halves:  # they make two round trips, so they go first
        loads.sort(key=lambda load: not load.other_half and load.outputs[0] not in halves, reverse=True)
    result: list[Unit] = []
    scalar_ahead = 0
    early: set[Unit] = set()
    waiting: list[Unit] = []
    for position, unit in enumerate(order):
        while loads:
            load = loads[-1]
            if not load.done:
                size, bank = len(load.outputs), load.outputs[0].bank
                if load.position - position > _FURTHEST_HOIST or not _is_free_to_go(load, early):
                    break
                if load.other_half is None:
                    if bank == VECTOR:
                        passed = [count + size for count in profile[position : load.position]]
                        if passed and max(passed) > budget:
                            break
                        profile[position : load.position] = passed
                    elif scalar_ahead + size > _MOST_SCALAR_AHEAD:
                        break
                    else:
                        scalar_ahead += size
                    early.add(load)
                if load.other_half is None or in_order:
                    result += _needs(load)
                else:
                    waiting.append(load)
            loads.pop()
        while waiting:
            result += _needs(waiting.pop(0))
        if unit in early:
            early.remove(unit)
            scalar_ahead -= 0 if unit.outputs[0].bank == VECTOR else len(unit.outputs)
        elif not unit.done:
            unit.done = True
            result.append(unit)
    return result


def _is_free_to_go(load: Unit, early: set[Unit]) -> bool:
    """Not if its address waits for a vector load that has only just been sent, while other work could go on."""
    pending = [load]
    for unit in pending:
        for earlier in unit.after:
            if earlier in early and earlier.outputs[0].bank == VECTOR and earlier.outputs[0] is not load.other_half:
                return False
            if not earlier.done:
                if earlier.is_root or earlier.is_load or len(pending) > 24:
                    return False
                pending.append(earlier)
    return True
