"""Orders a block's units: first for few live registers, and then with loads moved up as far as registers allow.

The first order is driven by demand. Effects and the values that leave the block are taken as the IR has them, each
after what it needs, and a unit that frees a register runs as soon as it can.
"""

from typing import Final, NamedTuple

from dagisel.isa.inst import VECTOR
from dagisel.isa.table import CALL, DOUBLE, MODE_IN, MODE_OUT, SALU, SLOW, TRANS, VALU, VMEM
from dagisel.mir.model import Group, Temp
from dagisel.select.operands import LOADED_EARLIER, NEVER, Unit
from dagisel.target.chips import MAX_WAVES_PER_SIMD
from dagisel.target.subtarget import Subtarget

_SPARE_VGPRS: Final = 6  # for what allocation loses to gaps between tuples
_WINDOW: Final = 32
_LOAD_LATENCY: Final = 320
_FURTHEST_HOIST: Final = 400
_MOST_SCALAR_AHEAD: Final = 48


def connect(units: list[Unit], is_in_loop: bool) -> None:
    """Finds what each unit reads and writes, and which units of the block it follows."""
    for unit in units:
        outputs = unit.outputs
        for inst in unit.insts:
            for operand in inst.defs:
                if isinstance(operand, Temp):
                    outputs.append(operand)
                elif isinstance(operand, Group):
                    outputs += operand.parts
        for temp in outputs:
            temp.unit = unit
    for unit in units:
        inputs = unit.inputs
        for inst in unit.insts:
            for operand in inst.uses:
                if isinstance(operand, Temp):
                    if operand.unit is not unit and operand not in inputs:
                        inputs.append(operand)
                elif isinstance(operand, Group):
                    inputs += [
                        temp for temp in dict.fromkeys(operand.parts) if temp.unit is not unit and temp not in inputs
                    ]
        for temp in inputs:
            if isinstance(temp.unit, Unit):
                unit.after.append(temp.unit)
            elif temp.unit is LOADED_EARLIER and not is_in_loop:
                unit.earliest = _LOAD_LATENCY // 2


def order_around_mode(units: list[Unit]) -> None:
    """Whatever reads MODE stays between the writes that it stands between. A call or inline assembly may do both."""
    write: list[Unit] = []
    reads: list[Unit] = []
    for unit in units:
        effects = 0
        for inst in unit.insts:
            effects |= inst.op.effects
        if effects & (MODE_OUT | CALL):
            unit.after += write + reads
            write, reads = [unit], []
        elif effects & MODE_IN:
            unit.after += write
            reads.append(unit)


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


def in_source_order(units: list[Unit]) -> list[Unit]:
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


class Surroundings(NamedTuple):
    """What the rest of the function keeps in registers."""

    last_outside: int  # temps numbered up to this are used after the block
    live_out: int  # VGPRs
    loop_first: int  # the header of the block's loop, or -1
    is_hot: bool  # whether its own speed matters as much as the occupancy that it leaves to the other blocks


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


def schedule(units: list[Unit], around: Surroundings, subtarget: Subtarget) -> list[Unit]:
    if len(units) < 3:
        return in_source_order(units)
    kept: set[Temp] = set()  # the VGPRs that it touches and that outlive it
    live_out = around.live_out
    for position, unit in enumerate(units):
        unit.position = position
        for temp in unit.inputs + unit.outputs:
            if temp.bank == VECTOR and temp not in kept:
                if temp.number <= around.last_outside:
                    kept.add(temp)
                elif 0 <= temp.block < around.loop_first:
                    kept.add(temp)
                    live_out += 1
    order = in_source_order(units)
    best = _Order(order, _pressure(order, kept, live_out), subtarget)
    for by_depth in (False, True):
        if best.waves == MAX_WAVES_PER_SIMD and best.peak <= best.budget:
            break
        thrifty = _by_demand(units, _by_depth(order) if by_depth else [unit for unit in order if unit.is_root], kept)
        candidate = _Order(thrifty, _pressure(thrifty, kept, live_out), subtarget)
        if candidate.is_better(best, around.is_hot):
            best = candidate
    if not best.has_room and around.is_hot and around.loop_first < 0:
        order = best.before_hoisting  # fewer round trips to memory may be worth a step of occupancy
        roomier = _Order(order, _pressure(order, kept, live_out), subtarget, best.budget + 1)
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


def _pressure(order: list[Unit], kept: set[Temp], live_out: int) -> list[int]:
    """How many VGPRs are live after each unit."""
    profile = []
    live = set(kept)
    count = live_out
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
