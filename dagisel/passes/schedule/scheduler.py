"""Orders each block for the machine, within the VGPRs of one occupancy that is chosen for the whole function.

A block first gets an order that needs few registers (pressure.py), and the neediest sets the highest occupancy. The
registers left over go to bursts of accesses (bursts.py), and then to filling stalls (interleave.py). If they run out,
lower occupancies are tried, and the estimate of cycles decides.
"""

from typing import Final

from dagisel.isa.inst import SCALAR, Label, Operand
from dagisel.isa.table import CALL, LDS, VALU
from dagisel.mir.model import EDGE, MachineFunction, MachineInst, Temp
from dagisel.passes.resources import waves_for_lds
from dagisel.passes.schedule.bursts import Bursts
from dagisel.passes.schedule.graph import Dependences
from dagisel.passes.schedule.interleave import Interleaver, Wave
from dagisel.passes.schedule.pressure import (
    Block,
    Order,
    accesses_first,
    in_source_order,
    live_after_bodies,
    thrifty_order,
    with_scalar_loads_late,
)
from dagisel.passes.schedule.target import Target
from dagisel.passes.schedule.units import Unit, cut_into_units
from dagisel.target.chips import MAX_WAVES_PER_SIMD

_ROOM_PAST_LIMIT: Final = 4
_TRIPS: Final = 8  # taken for every loop
_SMALL_BLOCK: Final = 16  # units
_WORTHWHILE: Final = 0.97


def _schedule_block(block: Block, order: Order, wave: Wave) -> tuple[list[Unit], bool]:
    """Also says whether more VGPRs would have helped."""
    target, is_tight = wave.target, False
    if len(order.units) > 2 and any(unit.is_load or unit.is_store for unit in order.units):
        # If it spills anyway, a little more of that costs less than a wait for each load.
        budget = target.vgprs if order.peak <= target.vgprs else order.peak + _ROOM_PAST_LIMIT
        bursts = Bursts(block, order, target, budget, wave.arrivals, wave.now)
        order, is_tight = Order(block, bursts.run()), bursts.is_tight
        if len(order.units) > _SMALL_BLOCK and not any(unit.effects & CALL for unit in order.units):
            eager = Order(block, accesses_first(order))
            if eager.peak <= target.vgprs and eager.scalar_peak <= max(target.sgprs, order.scalar_peak):
                order = eager
    interleaver = Interleaver(block, order, wave)
    return interleaver.run(), is_tight or interleaver.is_tight


class _Schedule:
    """Of a whole function, for one target."""

    def __init__(
        self, blocks: list[Block], orders: list[Order], weights: list[int], target: Target, other: "_Schedule | None"
    ) -> None:
        """The blocks that had registers enough in the `other` are taken from it."""
        self.target = target
        self.units: list[list[Unit]] = []
        self.cycles: list[int] = []
        self.tight: list[bool] = []
        wave = Wave(target)
        for index, (block, order) in enumerate(zip(blocks, orders, strict=True)):
            start, units, is_tight = wave.now, order.units, False
            if other is not None and not other.tight[index]:
                units = other.units[index]
                wave.now += other.cycles[index]
            elif units:
                units, is_tight = _schedule_block(block, order, wave)
            self.units.append(units)
            self.cycles.append(wave.now - start)
            self.tight.append(is_tight)
        self.latency = sum([weight * cycles for weight, cycles in zip(weights, self.cycles, strict=True)])

    def cost(self, work: int) -> float:
        """Mostly a wave's share of a busy SIMD, where `work` is the least; and partly its time alone."""
        throughput = (work**3 + (self.latency / self.target.waves) ** 3) ** (1 / 3)
        return float(throughput * self.latency**0.25)


def schedule_function(machine: MachineFunction) -> None:
    subtarget = machine.subtarget
    graphs = [
        Dependences(cut_into_units(block.labels[1].insts, subtarget), subtarget.mode_varies) for block in machine.blocks
    ]
    weights = [1] * len(graphs)
    for code in machine.blocks:
        if code.loop_last >= 0:
            _step_phis_last(graphs[code.loop_last], machine.blocks[code.loop_last].labels[2:])
            for inside in range(code.index, code.loop_last + 1):
                weights[inside] = min(weights[inside] * _TRIPS, _TRIPS**4)
    kept = live_after_bodies(machine.blocks, graphs)
    blocks = [Block(graph.units, temps) for graph, temps in zip(graphs, kept, strict=True)]
    orders = [Order(block, in_source_order(block.units)) for block in blocks]
    targets = _targets(machine)
    for index in sorted(range(len(blocks)), key=lambda index: -orders[index].peak):
        orders[index] = with_scalar_loads_late(blocks[index], orders[index], targets[0].sgprs)
        orders[index] = thrifty_order(blocks[index], orders[index], targets[0].vgprs)
        while len(targets) > 1 and orders[index].peak > targets[0].vgprs:
            del targets[0]
    best = _Schedule(blocks, orders, weights, targets[0], None)
    for target in targets[1:3] if machine.is_entry else ():
        if not any(best.tight):
            break
        work = max([_work(blocks, weights, kind) for kind in (VALU, LDS)])
        roomier = _Schedule(blocks, orders, weights, target, best)
        if roomier.cost(work) > _WORTHWHILE * best.cost(work):
            break
        best = roomier
    for code, units in zip(machine.blocks, best.units, strict=True):
        code.labels[1].insts = [inst for unit in units for inst in unit.insts]
    for block in blocks:
        for unit in block.units:
            unit.followers, unit.blocker = [], None  # no cycles are left for the garbage collector


def _targets(machine: MachineFunction) -> list[Target]:
    """One for each occupancy that brings more VGPRs, the highest first."""
    subtarget = machine.subtarget
    targets: list[Target] = []
    for waves in range(min(waves_for_lds(machine), MAX_WAVES_PER_SIMD), 0, -1):
        target = Target(subtarget, waves)
        if not targets or target.vgprs > targets[-1].vgprs:
            targets.append(target)
    return targets


def _work(blocks: list[Block], weights: list[int], kind: int) -> int:
    cycles = [sum([unit.cycles for unit in block.units if unit.kind == kind]) for block in blocks]
    return sum([weight * each for weight, each in zip(weights, cycles, strict=True)]) * (2 if kind == LDS else 1)


def _step_phis_last(graph: Dependences, tail: list[Label]) -> None:
    """A phi's next value can take its register only once the other readers of the phi are done."""
    needed = {earlier for unit in graph.units for earlier in unit.after}
    steps: dict[Operand, Unit] = {}
    for label in tail:
        for inst in label.insts:
            if isinstance(inst, MachineInst) and inst.op is EDGE:
                for phi, source in zip(inst.moves, inst.uses):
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
