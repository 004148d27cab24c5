"""Turns branch pseudo-instructions into scalar branches and EXEC masks, and gives each block a head and a tail.

Lanes that wait at a block are kept in its mask, an SGPR. A join needs no mask if all the lanes that left an earlier
block meet there again: EXEC is saved at that block and restored at the join, which gives a plain `if` or loop its
short form. A kernel's empty last block needs nothing at all.

    bb0: branch_lanes %s1, bb1, bb2        bb0: %s2 = s_and_saveexec_b32 %s1
                                                s_cbranch_execz bb2
    bb1: ...                           ->  bb1: ...
    bb2: ...                               bb2: exec_lo = s_mov_b32 %s2

It assumes the shape of control flow that `verify/blocks.py` checks.
"""

from dagisel.analysis.waiting import Waiting, adding, after_entering, is_direct, route
from dagisel.isa.constants import constant, word
from dagisel.isa.inst import EXEC, SCALAR, Inst, Label, Operand, register
from dagisel.mir.blocks import Graph, head_length, tail_start
from dagisel.mir.location import Location
from dagisel.mir.model import (
    BRANCH_LANES,
    EDGE,
    GLUED,
    JUMP,
    RETURN,
    Group,
    MachineBlock,
    MachineFunction,
    MachineInst,
)
from dagisel.passes.conjunctions import Conjunctions


def lower_control_flow(machine: MachineFunction) -> None:
    for block in machine.blocks:
        block.diverges = len(block.succs) == 2 and block.labels[0].insts[-1].op is BRANCH_LANES
    lowering = _Lowering(machine)
    for block in machine.blocks:
        lowering.block(block)


def waiting_sets(graph: Graph) -> tuple[list[Waiting], list[Waiting]]:
    """The blocks where lanes may wait: as the wave reaches each block, and having left each header's loop.

    Lanes that left a loop wait all through its later trips, so a sweep that finds more of them is repeated.
    """
    left: list[Waiting] = [()] * len(graph.blocks)  # by header
    while True:
        sets = list(left)
        before = list(left)
        for block in graph.blocks:
            for target in route(sets, block.index, block.succs, block.diverges):
                for header in graph.loops_around(block.index):
                    if not graph.holds(header, target):
                        left[header] = adding(left[header], target)
        if left == before:
            return sets, left


class _Lowering:
    def __init__(self, machine: MachineFunction) -> None:
        self.machine = machine
        self.isa = machine.subtarget.isa
        self.blocks = blocks = machine.blocks
        self.suffix = f"b{machine.subtarget.wave_size}"
        self.exec = register(EXEC, machine.subtarget.mask_dwords)
        self.zero = constant(0, self.suffix) or word(0)
        self.labels: list[Label] = []
        self.location: Location | None = None
        self.masks: dict[int, Operand] = {}
        self.saved: dict[int, Operand] = {}  # EXEC at the end of each block that a join restores
        self.restores: dict[int, int] = {}
        self.inherits: set[int] = set()  # its saved EXEC is the one that it restored
        self.entered_directly: set[int] = set()
        self.waiting: list[Waiting] = [()] * len(blocks)
        self.homes = {phi: block.index for block in blocks for phi in block.phis}
        self.conjunctions = Conjunctions(machine)
        if any(block.diverges for block in blocks):
            self._plan(Graph(blocks))

    def _plan(self, graph: Graph) -> None:
        self.waiting = waiting_sets(graph)[0]
        for block in self.blocks:
            for target in [min(block.succs)] if block.diverges else block.succs:
                if is_direct(self._still_waiting(block.index), block.index, target):
                    self.entered_directly.add(target)
        for block in self.blocks:
            if self._is_masked(block.index) and not self._only_ends(block):
                self._plan_join(graph, block.index)

    def _is_masked(self, index: int) -> bool:
        return index in self.waiting[index][:1]

    def _still_waiting(self, index: int) -> Waiting:
        return after_entering(self.waiting[index], index)

    def _only_ends(self, block: MachineBlock) -> bool:
        insts = block.labels[0].insts
        if not self.machine.is_entry or len(insts) != 1 or insts[0].op is not RETURN:
            return False
        return not self.machine.has_results or "gone" in insts[0].fields

    def _new_mask(self) -> Operand:
        temps = [self.machine.temp(SCALAR) for _ in range(self.exec.size)]
        return temps[0] if len(temps) == 1 else Group(temps)

    def _plan_join(self, graph: Graph, join: int) -> None:
        start = graph.idom[join]
        while graph.header[start] >= 0 and not graph.holds(graph.header[start], join):
            start = graph.idom[graph.header[start]]
        inside = range(start, join + 1)
        is_closed = all(pred in inside for pred in graph.preds[join]) and all(
            all(start < target <= join for target in block.succs)
            and (block.index == start or all(pred in inside for pred in graph.preds[block.index]))
            for block in self.blocks[start:join]
        )
        if not is_closed:
            self.masks[join] = self._new_mask()
            return
        self.restores[join] = start
        if start not in self.saved:
            if start in self.restores:
                self.inherits.add(start)
            self.saved[start] = self.saved[self.restores[start]] if start in self.restores else self._new_mask()

    def _add(self, name: str, defs: list[Operand], uses: list[Operand]) -> MachineInst:
        inst = MachineInst(self.isa[name], defs, uses)
        inst.location = self.location
        self.labels[-1].insts.append(inst)
        return inst

    def _op(self, name: str, defs: list[Operand], uses: list[Operand]) -> None:
        self._add(f"{name}_{self.suffix}", defs, uses)

    def _start_label(self) -> None:
        self.labels.append(self.machine.label())

    def _branch(self, name: str, index: int) -> None:
        self._add(name, [], []).target = self.blocks[index].labels[0]

    def _clear_masks(self, waiting: Waiting, index: int) -> None:
        """Masks that may hold lanes on another way into a block hold none on this one."""
        if self.masks and waiting != self.waiting[index]:
            for join in sorted(set(self.waiting[index]).difference(waiting)):
                if join in self.masks:
                    self._op("s_mov", [self.masks[join]], [self.zero])

    def _skip_if_empty(self, waiting: Waiting) -> None:
        self._clear_masks(waiting, waiting[0])
        self._branch("s_cbranch_execz", waiting[0])

    def block(self, block: MachineBlock) -> None:
        head = block.labels[0]
        insts = head.insts
        first, last = 0 if block.index else head_length(insts), tail_start(insts)
        head.insts = insts[:first]
        self.labels, self.location = block.labels, None
        self._turn_on_lanes(block.index)
        self._start_label()
        self.labels[-1].insts = insts[first:last]
        self._start_label()
        if block.succs:
            self._leave(block, insts[last:])
        else:
            self.labels[-1].insts = insts[last:]

    def _turn_on_lanes(self, index: int) -> None:
        if index in self.restores:
            self._op("s_mov", [self.exec], [self.saved[self.restores[index]]])
        elif index in self.masks:
            if index in self.entered_directly:
                self._op("s_or", [self.exec], [self.exec, self.masks[index]])
            else:
                self._op("s_mov", [self.exec], [self.masks[index]])
            if waiting := self._still_waiting(index):
                self._skip_if_empty(waiting)

    def _leave(self, block: MachineBlock, tail: list[Inst]) -> None:
        branch = tail.pop()
        assert isinstance(branch, MachineInst)
        self.location = branch.location
        edges: dict[int, MachineInst] = {}
        for inst in tail:
            if inst.op is EDGE and isinstance(inst, MachineInst):
                edges[self.homes[inst.phis()[0]]] = inst
        index, near, far = block.index, min(block.succs), max(block.succs)
        waiting = self._still_waiting(index)
        saved = None if index in self.inherits else self.saved.get(index)
        if saved is not None and not block.diverges:
            self._op("s_mov", [saved], [self.exec])
        self.labels[-1].insts += [inst for inst in tail if inst.op is not EDGE]
        if block.diverges:
            self._diverge(block, branch.uses[0], saved, edges)
        elif branch.op is JUMP:
            self._go(index, near, waiting, edges.get(near))
        else:
            test = self._add("s_cbranch_scc0" if block.succs[0] == near else "s_cbranch_scc1", [], [])
            self._start_label()
            self._go(index, near, waiting, edges.get(near))
            self._start_label()
            test.target = self.labels[-1]
            self._go(index, far, waiting, edges.get(far))

    def _edge(self, edge: MachineInst | None) -> None:
        if edge is not None:
            self.labels[-1].insts.append(edge)

    def _park(self, target: int, waiting: Waiting, operation: str, operands: list[Operand]) -> Waiting:
        mask = self.masks.get(target)
        if mask is not None and target not in waiting:
            self._op(operation, [mask], operands)
        elif mask is not None:
            lanes = operands[0]
            if len(operands) > 1:
                lanes = self._new_mask()
                self._op(operation, [lanes], operands)
            self._op("s_or", [mask], [mask, lanes])
        return adding(waiting, target)

    def _go(self, index: int, target: int, waiting: Waiting, edge: MachineInst | None) -> None:
        """Every lane that is on goes to `target`."""
        if is_direct(waiting, index, target):
            if target > index:
                self._clear_masks(waiting, target)
            self._edge(edge)
            self._branch("s_branch", target)
            return
        self._edge(edge)
        waiting = self._park(target, waiting, "s_mov", [self.exec])
        first = waiting[0]
        self._clear_masks(waiting, first)
        if first in self.entered_directly and first in self.masks:
            self._op("s_mov", [self.exec], [self.zero])
        self._branch("s_branch", first)

    def _diverge(
        self, block: MachineBlock, lanes: Operand, saved: Operand | None, edges: dict[int, MachineInst]
    ) -> None:
        index, near, far = block.index, min(block.succs), max(block.succs)
        waiting = self._still_waiting(index)
        inverted = block.succs[0] == far
        if far in edges:  # its moves come before EXEC is narrowed, and must not harm the lanes that go on
            edges[far].uses.append(lanes)
            edges[far].fields = {"inverted": int(inverted)}
            self._edge(edges[far])
        waiting = self._park(far, waiting, "s_and" if inverted else "s_and_not1", [self.exec, lanes])
        if inverted or far in edges or far in self.masks or not self.machine.subtarget.optimize:
            self._narrow(inverted, lanes, saved)
        else:
            self._narrow_by_tests(block, lanes, saved)
        first = waiting[0]
        if near <= index:
            self._edge(edges.get(near))
            self._branch("s_cbranch_execnz", near)
            self._start_label()
            self._clear_masks(waiting, first)
            self._branch("s_branch", first)
            return
        if near <= first and not self._is_masked(near):
            self._skip_if_empty(waiting)
            self._start_label()
        self._go(index, near, waiting, edges.get(near))

    def _narrow(self, inverted: bool, lanes: Operand, saved: Operand | None) -> None:
        if saved is None:
            self._op("s_and_not1" if inverted else "s_and", [self.exec], [self.exec, lanes])
        else:
            self._op("s_and_not0_saveexec" if inverted else "s_and_saveexec", [saved], [lanes])

    def _narrow_by_tests(self, block: MachineBlock, lanes: Operand, saved: Operand | None) -> None:
        """When the other lanes need no mask, each comparison of a conjunction writes EXEC itself."""
        masks, tests = self.conjunctions.take_apart(block.labels[1], self.labels[-1], lanes)
        for inverted, mask in masks:
            self._narrow(inverted, mask, saved)
            saved = None
        if saved is not None:
            self._op("s_mov", [saved], [self.exec])
        for test in tests:
            test.op, test.defs = self.isa[test.op.name.replace("v_cmp_", "v_cmpx_")], []
            test.flags &= ~GLUED
            self.labels[-1].insts.append(test)
