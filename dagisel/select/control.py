"""Branches and EXEC masks, following the waiting sets that the divergence analysis found.

Lanes that wait at a block are kept in its mask, an SGPR. A join needs no mask if all the lanes that left an earlier
block meet there again: EXEC is saved at that block and restored at the join, which gives a plain `if` or loop its
short form. A kernel's empty last block needs nothing at all.
"""

from dagisel.analysis.divergence import first_waiting, is_direct, near_and_far
from dagisel.dag.graph import Dag
from dagisel.dag.node import Node
from dagisel.ir.model import UNIFORM, Block
from dagisel.ir.types import I1
from dagisel.isa.constants import constant, word
from dagisel.isa.inst import EXEC, SCALAR, VECTOR, Label, Operand, register
from dagisel.mir.model import EDGE, MachineBlock, Temp
from dagisel.rules.operations import SWAPPED
from dagisel.select.matcher import Matcher
from dagisel.select.operands import Emitter, Unit

_MOST_TERMS = 9


class Control:
    def __init__(self, dag: Dag, emitter: Emitter, matcher: Matcher) -> None:
        self.dag = dag
        self.emitter = emitter
        self.matcher = matcher
        self.machine = emitter.machine
        self.blocks = dag.function.blocks
        self.exec = register(EXEC, emitter.mask_dwords)
        self.zero = constant(0, matcher.mask) or word(0)
        self.labels: list[Label] = []
        self.masks: dict[int, Operand] = {}
        self.has_mask = 0  # a bit for each block
        self.saved: dict[Block, Operand] = {}  # EXEC at the end of each block that a join restores
        self.restores: dict[Block, Block] = {}
        self.inherits: set[Block] = set()  # its saved EXEC is the one that it restored
        self.entered_directly: set[Block] = set()
        for block in self.blocks:
            waiting = block.still_waiting
            for target in near_and_far(block)[:1] if block.diverges else block.succs:
                if is_direct(waiting, block, target):
                    self.entered_directly.add(target)
        for block in self.blocks:
            if block.is_masked:
                self._plan_join(block)

    def _new_mask(self) -> Operand:
        return self.emitter.in_bank([self.machine.temp(SCALAR) for _ in range(self.exec.size)], SCALAR)

    def _plan_join(self, join: Block) -> None:
        function = self.dag.function
        if function.is_entry and join.insts[0].op == "ret" and not join.insts[0].args:
            return
        start = join.idom
        while start is not None and start.loop is not None and not start.loop.contains(join):
            start = start.loop.header.idom
        assert start is not None
        inside = range(start.index, join.index + 1)
        is_closed = all(pred.index in inside for pred in join.preds) and all(
            all(start.index < target.index <= join.index for target in block.succs)
            and (block is start or all(pred.index in inside for pred in block.preds))
            for block in self.blocks[start.index : join.index]
        )
        if not is_closed:
            self.masks[join.index] = self._new_mask()
            self.has_mask |= 1 << join.index
            return
        self.restores[join] = start
        if start not in self.saved:
            if start in self.restores:
                self.inherits.add(start)
            self.saved[start] = self.saved[self.restores[start]] if start in self.restores else self._new_mask()

    def _op(self, name: str, defs: list[Operand], uses: list[Operand]) -> None:
        self.emitter.add(self.emitter.isa[f"{name}_{self.matcher.mask}"], defs, uses)

    def _start_label(self, label: Label | None = None) -> None:
        self.labels.append(label or self.machine.label())
        self.emitter.unit = Unit()
        self.labels[-1].insts = self.emitter.unit.insts  # type: ignore[assignment]

    def _branch(self, name: str, target: Label) -> None:
        self.emitter.add(self.emitter.isa[name], [], []).target = target

    def _entry(self, index: int) -> Label:
        return self.machine.blocks[index].labels[0]

    def _clear_masks(self, waiting: int, index: int) -> None:
        """Masks that may hold lanes on another way into a block hold none on this one."""
        unset = self.blocks[index].waiting & self.has_mask & ~waiting
        while unset:
            self._op("s_mov", [self.masks[first_waiting(unset)]], [self.zero])
            unset &= unset - 1

    def _skip_if_empty(self, waiting: int) -> None:
        self._clear_masks(waiting, first_waiting(waiting))
        self._branch("s_cbranch_execz", self._entry(first_waiting(waiting)))

    def block_start(self, block: Block, code: MachineBlock) -> None:
        """Turns on the lanes that wait here."""
        self._start_label(code.labels[0])
        if block in self.restores:
            self._op("s_mov", [self.exec], [self.saved[self.restores[block]]])
        elif block.index in self.masks:
            if block in self.entered_directly:
                self._op("s_or", [self.exec], [self.exec, self.masks[block.index]])
            else:
                self._op("s_mov", [self.exec], [self.masks[block.index]])
            if waiting := block.still_waiting:
                self._skip_if_empty(waiting)

    def block_end(self, block: Block) -> list[Label]:
        self.labels = []
        self._start_label()
        condition = self.dag.conditions.get(block)
        waiting = block.still_waiting
        moves = {target: self._edge_moves(block, target) for target in block.succs}
        saved = None if block in self.inherits else self.saved.get(block)
        if block.diverges and condition is not None:
            self._divergent(block, condition, waiting, saved, moves)
            return self.labels
        if saved is not None:
            self._op("s_mov", [saved], [self.exec])
        if condition is None:
            for target in block.succs:
                self._go(block, target, waiting, moves[target])
            return self.labels
        near, far = near_and_far(block)
        far_label = self.machine.label()
        self.matcher.set_scc(condition)
        self._branch("s_cbranch_scc0", far_label)
        self._start_label()
        self._go(block, near, waiting, moves[near])
        self._start_label(far_label)
        self._go(block, far, waiting, moves[far])
        return self.labels

    def _edge_moves(self, block: Block, target: Block) -> list[tuple[Operand, Operand]]:
        emitter = self.emitter
        moves: list[tuple[Operand, Operand]] = []
        for phi, source in self.dag.edges.get((block, target), ()):
            if not phi.uses:
                continue
            sources = emitter.parts(source)
            if phi.type is I1 and phi.level == UNIFORM != source.level:
                self.matcher.set_scc(source)
                ones = [word(0xFFFFFFFF)] * len(sources)
                sources = emitter.emit(
                    emitter.isa[f"s_cselect_{self.matcher.mask}"], [ones, [word(0)] * len(ones)], []
                )[0]
            for register_, part in zip(emitter.phi_parts(phi), sources, strict=True):
                is_crossing = register_.bank == SCALAR and part.bank == VECTOR
                moves.append((register_, emitter.fresh_copy(part, SCALAR) if is_crossing else part))
        return moves

    def _edge(
        self, moves: list[tuple[Operand, Operand]], others: Operand | None = None, inverted: bool = False
    ) -> None:
        """With `others`, the moves come before EXEC is narrowed, and must not harm the lanes in that mask."""
        if moves:
            sources = [source for _, source in moves] + ([others] if others else [])
            self.emitter.add(EDGE, [], sources, {"inverted": int(inverted)}).moves = [phi for phi, _ in moves]

    def _park(self, target: Block, waiting: int, operation: str, operands: list[Operand]) -> int:
        mask = self.masks.get(target.index)
        if mask is not None and not waiting >> target.index & 1:
            self._op(operation, [mask], operands)
        elif mask is not None:
            lanes = operands[0]
            if len(operands) > 1:
                lanes = self._new_mask()
                self._op(operation, [lanes], operands)
            self._op("s_or", [mask], [mask, lanes])
        return waiting | 1 << target.index

    def _go(self, block: Block, target: Block, waiting: int, moves: list[tuple[Operand, Operand]]) -> None:
        """Every lane that is on goes to `target`."""
        if is_direct(waiting, block, target):
            if target.index > block.index:
                self._clear_masks(waiting, target.index)
            self._edge(moves)
            self._branch("s_branch", self._entry(target.index))
            return
        self._edge(moves)
        waiting = self._park(target, waiting, "s_mov", [self.exec])
        first = self.blocks[first_waiting(waiting)]
        self._clear_masks(waiting, first.index)
        if first in self.entered_directly and first.index in self.masks:
            self._op("s_mov", [self.exec], [self.zero])
        self._branch("s_branch", self._entry(first.index))

    def _divergent(
        self, block: Block, condition: Node, waiting: int, saved: Operand | None,
        moves: dict[Block, list[tuple[Operand, Operand]]],
    ) -> None:  # fmt: skip
        near, far = near_and_far(block)
        if moves[far] or far.index in self.masks or not self.emitter.subtarget.optimize:
            inverted, lanes = self._lanes(condition)
            self._edge(moves[far], lanes, inverted)
            self._park(far, waiting, "s_and" if inverted else "s_and_not1", [self.exec, lanes])
            self._narrow(inverted, lanes, saved)
        else:
            self._narrow_by_tests(block, condition, saved)
        waiting |= 1 << far.index
        first = first_waiting(waiting)
        if near.index <= block.index:
            self._edge(moves[near])
            self._branch("s_cbranch_execnz", self._entry(near.index))
            self._start_label()
            self._clear_masks(waiting, first)
            self._branch("s_branch", self._entry(first))
            return
        if near.index <= first and not near.is_masked:
            self._skip_if_empty(waiting)
            self._start_label()
        self._go(block, near, waiting, moves[near])

    def _lanes(self, condition: Node) -> tuple[bool, Operand]:
        """Whether the mask is the condition's inverse, and the mask."""
        inverted = condition.op == "xor" and condition.args[1].op == "const" and condition.args[1].bits == 1
        return inverted, self.emitter.in_bank(self.emitter.parts(condition.args[0] if inverted else condition), SCALAR)

    def _narrow(self, inverted: bool, lanes: Operand, saved: Operand | None) -> None:
        if saved is None:
            self._op("s_and_not1" if inverted else "s_and", [self.exec], [self.exec, lanes])
        else:
            self._op("s_and_not0_saveexec" if inverted else "s_and_saveexec", [saved], [lanes])

    def _narrow_by_tests(self, block: Block, condition: Node, saved: Operand | None) -> None:
        """When the other lanes need no mask, each comparison of a conjunction writes EXEC itself."""
        masks, tests = [], []
        terms = [condition]
        for term in terms:
            is_ours = term.uses == 1 and term.block is block and term.level != UNIFORM
            if is_ours and term.op == "and" and len(terms) < _MOST_TERMS:
                terms += term.args
            elif is_ours and term.op in SWAPPED and term.args[0].type is not I1 and not term.epoch:
                tests.append(term)
            else:
                masks.append(self._lanes(term))
        for inverted, lanes in masks:
            self._narrow(inverted, lanes, saved)
            saved = None
        if saved is not None:
            self._op("s_mov", [saved], [self.exec])
        for test in tests:
            self.emitter.origin = test
            self.matcher.select(test)
            compare = self.emitter.unit.insts[-1]
            compare.op, compare.defs = self.emitter.isa[compare.op.name.replace("v_cmp_", "v_cmpx_")], []

    def phis_of(self, block: Block) -> list[Temp]:
        phis = [node for node in self.dag.nodes[block.index] if node.op == "phi" and node.uses]
        return [part for node in phis for part in self.emitter.parts(node) if isinstance(part, Temp)]
