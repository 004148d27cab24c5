"""How many registers an order of a block needs, and orders that need few."""

from itertools import groupby

from dagisel.isa.inst import VECTOR
from dagisel.isa.table import SMEM, VALU
from dagisel.mir.model import MachineBlock, Temp, temps_in
from dagisel.passes.schedule.graph import Dependences
from dagisel.passes.schedule.units import Unit


def live_after_bodies(blocks: list[MachineBlock], graphs: list[Dependences]) -> list[set[Temp]]:
    """VGPRs are live along the edges that lanes take, and SGPRs through every block that the wave passes."""
    live_in: list[set[Temp]] = [set() for _ in blocks]
    live_after: list[set[Temp]] = [set() for _ in blocks]
    scalars: set[Temp] = set()
    for block in reversed(blocks):
        index, graph = block.index, graphs[block.index]
        vectors: set[Temp] = set()
        for successor in block.succs:
            vectors |= live_in[successor]
        for label in block.labels[:1:-1]:
            for inst in reversed(label.insts):
                for temp in temps_in(inst.defs):
                    (vectors if temp.bank == VECTOR else scalars).discard(temp)
                for temp in temps_in(inst.uses):
                    (vectors if temp.bank == VECTOR else scalars).add(temp)
        live_after[index] = vectors | scalars
        if not index:
            break
        for unit in graph.units:
            for temp in unit.inputs:
                (vectors if temp.bank == VECTOR else scalars).add(temp)
        scalars.update([temp for inst in block.labels[0].insts for temp in temps_in(inst.uses)])
        scalars = scalars.difference(graph.makers, block.phis)
        live_in[index] = vectors.difference(graph.makers, block.phis)
        for inside in range(index, block.loop_last + 1):  # what enters a loop lasts all through it
            live_after[inside] |= live_in[index]
            live_after[inside] |= scalars
    return live_after


class Block:
    """A block's units, with what no order changes."""

    def __init__(self, units: list[Unit], kept: set[Temp]) -> None:
        self.units = units
        self.kept = kept  # the temps that outlive it
        self.kept_vgprs = sum([temp.bank for temp in kept])
        self.readers: dict[Temp, int] = {}  # how many units read each temp, and one more if it is kept
        readers = self.readers
        for unit in reversed(units):
            for temp in unit.outputs:
                if temp in readers or temp in kept:
                    if temp.bank == VECTOR:
                        unit.vgprs += 1
                    else:
                        unit.sgprs += 1
            for temp in unit.inputs:
                readers[temp] = (readers.get(temp) or int(temp in kept)) + 1
            for earlier in unit.after:
                earlier.followers.append(unit)


class Order:
    """An order that keeps the dependences, and how many registers of each bank are live after each unit."""

    def __init__(self, block: Block, units: list[Unit]) -> None:
        self.units = units
        self.vgprs: list[int] = []
        self.sgprs: list[int] = []
        live = set(block.kept)
        vgprs, sgprs = block.kept_vgprs, len(live) - block.kept_vgprs
        peak = self.scalar_peak = 0
        for unit in reversed(units):
            self.vgprs.append(vgprs)
            self.sgprs.append(sgprs)
            if vgprs > peak:
                peak = vgprs
            if sgprs > self.scalar_peak:
                self.scalar_peak = sgprs
            vgprs -= unit.vgprs
            sgprs -= unit.sgprs
            for temp in unit.inputs:
                if temp not in live:
                    live.add(temp)
                    if temp.bank == VECTOR:
                        vgprs += 1
                    else:
                        sgprs += 1
        self.peak = max(peak, vgprs)
        self.floor = max(block.kept_vgprs, vgprs)  # no order needs fewer
        self.vgprs.reverse()
        self.sgprs.reverse()

    def start(self) -> None:
        for position, unit in enumerate(self.units):
            unit.position, unit.done, unit.blockers = position, False, len(unit.after)


def position_of(unit: Unit) -> int:
    return unit.position


def _needs(unit: Unit) -> list[Unit]:
    """The unit and all that it still waits for, in an order that can run. They are marked done."""
    order = []
    stack = [unit]
    while stack:
        top = stack[-1]
        waiting = [earlier for earlier in top.after if not earlier.done]
        if waiting:
            stack += reversed(waiting)
            continue
        stack.pop()
        if not top.done:
            top.done = True
            order.append(top)
    return order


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


def with_scalar_loads_late(block: Block, source: Order, enough: int) -> Order:
    """If there are not `enough` SGPRs, as for a large argument, each scalar load waits until it is needed."""
    if source.scalar_peak <= enough:
        return source
    source.start()
    goals = [unit for unit in source.units if unit.kind != SMEM or unit.is_root]
    return Order(block, in_source_order(goals + source.units))


def accesses_first(order: Order) -> list[Unit]:
    """Each run of accesses and effects comes after only the arithmetic that it needs. The rest can fill their waits."""
    order.start()
    result: list[Unit] = []
    for is_arithmetic, group in groupby(order.units, _is_arithmetic):
        if not is_arithmetic:
            needed = list(group)
            for unit in needed:
                unit.done = True
            for unit in needed:
                for earlier in unit.after:
                    if not earlier.done:
                        earlier.done = True
                        needed.append(earlier)
            result += sorted(needed, key=position_of)
    return result + [unit for unit in order.units if not unit.done]


def _is_arithmetic(unit: Unit) -> bool:
    return unit.kind <= VALU


def thrifty_order(block: Block, source: Order, enough: int) -> Order:
    """Tries orders in turn, until one needs only `enough` VGPRs."""
    best = source
    for choose_goals in (_not_growing, _by_depth, _by_height):
        if best.peak <= max(enough, best.floor + 4):
            break
        source.start()
        order = Order(block, _by_demand(block, source.units, choose_goals(source)))
        if order.peak < best.peak:
            best = order
    return best


def _not_growing(source: Order) -> list[Unit]:
    """The source's order, but a unit that only takes registers waits until it is needed."""
    counts = source.vgprs
    return [
        unit
        for at, unit in enumerate(source.units)
        if unit.is_root or at and counts[at] <= counts[at - 1] and unit.vgprs
    ]


def _by_depth(source: Order) -> list[Unit]:
    """The effects, and between them the work on loaded values, taken a level at a time across its chains."""
    depths: dict[Unit, int] = {}
    goals: list[Unit] = []
    level: list[Unit] = []
    for unit in source.units:
        depth = max([depths.get(earlier, 0) for earlier in unit.after], default=0)
        if unit.is_root:
            goals += [*sorted(level, key=depths.__getitem__), unit]
            level = []
        elif unit.is_load:
            depths[unit] = int(unit.vgprs > 0)
        elif depth:
            depths[unit] = depth + 1
            level.append(unit)
    return goals + sorted(level, key=depths.__getitem__)


def _by_height(source: Order) -> list[Unit]:
    """As `_by_depth`, but levels count from the chains' ends, so that what feeds a late link is made late."""
    heights: dict[Unit, int] = {}
    for unit in reversed(source.units):
        heights[unit] = 0 if unit.is_root else 1 + max([heights[later] for later in unit.followers], default=0)
    goals: list[Unit] = []
    level: list[Unit] = []
    for unit in source.units:
        if unit.is_root:
            goals += [*sorted(level, key=heights.__getitem__, reverse=True), unit]
            level = []
        elif unit.vgprs and not unit.is_load:
            level.append(unit)
    return goals + sorted(level, key=heights.__getitem__, reverse=True)


def _by_demand(block: Block, units: list[Unit], goals: list[Unit]) -> list[Unit]:
    """Each goal comes after what it needs, and a unit that frees as many VGPRs as it takes runs as soon as it can."""
    readers: dict[Temp, list[Unit]] = {}
    for unit in units:
        for temp in unit.inputs:
            readers.setdefault(temp, []).append(unit)
    unread = dict(block.readers)
    order: list[Unit] = []
    for goal in goals + [unit for unit in units if not unit.followers]:
        stack = [goal]
        while stack:
            first = stack[-1]
            if first.done:
                stack.pop()
                continue
            if first.blockers:
                stack += sorted([other for other in first.after if not other.done], key=position_of, reverse=True)
                continue
            pending = [first]
            while pending:
                unit = pending.pop()
                if unit.done or unit.blockers:
                    continue
                if unit is not first:
                    freed = sum([temp.bank for temp in unit.inputs if unread[temp] == 1])
                    if freed < unit.vgprs or not freed:
                        continue
                unit.done = True
                order.append(unit)
                for temp in unit.inputs:
                    unread[temp] -= 1
                    if unread[temp] == 1 and len(readers[temp]) < 64:
                        pending += readers[temp]
                for follower in unit.followers:
                    follower.blockers -= 1
                pending += unit.followers
    return order
