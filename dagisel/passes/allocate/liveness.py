"""Where each temp is live, as ranges of slots. Slot n is the moment after instruction n, and a label has one too.

A VGPR is live along the edges that lanes take. An SGPR is live from its first definition to its last use in layout
order, and all through any loop that it enters, since the wave runs every block that some lane needs.
"""

from __future__ import annotations

from bisect import bisect_right
from itertools import accumulate
from typing import Final

from dagisel.isa.inst import SCALAR, VCC, VECTOR, Operand
from dagisel.isa.table import EARLY_CLOBBER, MAD64, PSEUDO, SMEM, VALU, VCC_IN
from dagisel.mir.abi import SCRATCH_SGPRS
from dagisel.mir.model import INPUTS, OUTPUTS, RELOAD, Group, MachineFunction, MachineInst, Temp, temps_in
from dagisel.mir.statement import Statement

_IN_FLIGHT: Final = 24  # slots
_NO_RANGES: Final[list[int]] = []
_SHARES_A_REGISTER: Final = ("v_fma_f32", "v_mov_b32", "s_mov_b32")  # with its last source, it is shorter or needless


class Life:
    """What one round of allocation knows of a temp."""

    __slots__ = ("block", "end", "fixed", "hint", "is_reloaded", "lane", "like", "ranges", "start", "temp", "web")

    def __init__(self, temp: Temp, block: int, start: int, end: int) -> None:
        self.temp = temp
        self.block = block  # that defines it
        self.start = start
        self.end = end
        self.ranges = _NO_RANGES  # left empty if there is only the one from `start` to `end`
        self.hint = -1  # a register that would save a move or a longer encoding
        self.like: Operand | None = None  # a temp whose register would
        self.fixed = False  # it must have its hint, and lives too briefly for another to be in the way
        self.is_reloaded = False
        self.web: object = None
        self.lane = 0


class Liveness:
    """Of one bank."""

    def __init__(self, machine: MachineFunction, bank: int) -> None:
        self.machine = machine
        self.bank = bank
        self.lives: dict[Operand, Life] = {}  # of each temp
        self.constrained: list[tuple[int, MachineInst]] = []  # with a group, a tie, moves or a call
        self.bounds: list[int] = []  # each block's first slot, and then the end
        self.phis: set[Temp] = set()
        self._last_uses: dict[Life, dict[int, int]] = {}  # by block, of VGPRs that leave their own
        self._clobbers = EARLY_CLOBBER | (MAD64 if "mad64_overlap_hazard" in machine.subtarget.features else 0)
        self._number()
        if bank == VECTOR:
            self._follow_lanes()
        else:
            self._cover_loops()
            self._hold_unread_parts()

    def lives_of(self, operand: Operand) -> list[Life]:
        if isinstance(operand, Group):
            return [self.lives[part] for part in operand.parts]
        return [self.lives[operand]] if isinstance(operand, Temp) else []

    def _number(self) -> None:
        bank, lives = self.bank, self.lives
        slot = 0
        for block in self.machine.blocks:
            index = block.index
            self.bounds.append(slot)
            for phi in block.phis:
                if phi.bank == bank:
                    lives[phi] = Life(phi, index, slot, slot + 1)
                    self.phis.add(phi)
            for label in block.labels:
                slot += 1
                for inst in label.insts:
                    assert isinstance(inst, MachineInst)
                    constrained = inst.tied >= 0 or inst.op.unit == PSEUDO or inst.op.effects & VCC_IN != 0
                    for operand in inst.uses:
                        if operand.bank != bank:
                            continue
                        life = lives.get(operand)
                        if life is not None and life.block == index:
                            life.end = slot
                        elif isinstance(operand, Temp):
                            self._read(operand, index, slot)
                        elif isinstance(operand, Group):
                            constrained = True
                            for temp in operand.parts:
                                self._read(temp, index, slot)
                    for operand in inst.defs:
                        if operand.bank != bank:
                            continue
                        if isinstance(operand, Temp):
                            self._write(operand, inst, index, slot)
                        elif isinstance(operand, Group):
                            constrained = True
                            for temp in operand.parts:
                                self._write(temp, inst, index, slot)
                    if constrained:
                        self.constrained.append((slot, inst))
                        self._constrain(inst, slot)
                    slot += 1
        self.bounds.append(slot)

    def _read(self, temp: Temp, index: int, slot: int) -> None:
        life = self.lives.get(temp)
        if life is None:  # its value does not matter
            self.lives[temp] = Life(temp, index, slot - 1, slot)
        elif life.block != index and self.bank == VECTOR:
            self._last_uses.setdefault(life, {})[index] = slot
        else:
            life.end = slot

    def _write(self, temp: Temp, inst: MachineInst, index: int, slot: int) -> None:
        if temp in self.lives:
            self.lives[temp].end = slot + 1
            return
        life = self.lives[temp] = Life(temp, index, slot, slot + 1)
        op = inst.op
        if op.name in _SHARES_A_REGISTER:
            life.like = inst.uses[-1] if inst.uses[-1] in self.lives else None
        elif op is RELOAD:
            life.is_reloaded = True
        elif self.bank == VECTOR:
            if op.effects & self._clobbers and inst.tied < 0:
                life.start -= 1
        elif op.unit == VALU and op.results[-1].is_mask:
            life.hint = VCC if temp is temps_in(inst.defs[-1:])[0] else -1
            if self.machine.subtarget.wave_size == 64 and _reads_whole_sgprs(inst):
                life.start -= 1

    def _constrain(self, inst: MachineInst, slot: int) -> None:
        op, lives = inst.op, self.lives
        if op is INPUTS or op is OUTPUTS:
            for temp, place in zip(inst.defs or inst.uses, inst.moves):
                life = lives.get(temp)
                if life is not None and life.hint < 0 and place.bank == self.bank and place.code != SCRATCH_SGPRS:
                    life.hint, life.like = place.code, None
        elif op.effects & VCC_IN and self.bank == SCALAR:
            for at, temp in enumerate(temps_in(inst.uses[len(op.sources) :])):
                lives[temp].hint, lives[temp].like, lives[temp].fixed = VCC + at, None, True
        elif isinstance(inst, Statement):
            for temp in temps_in(inst.early_results()):
                if temp.bank == self.bank:
                    lives[temp].start = slot - 1

    def _hold_unread_parts(self) -> None:
        """A write to a register that a load has yet to fill would wait for the load."""
        for slot, inst in self.constrained if self.machine.subtarget.sgpr_limit > VCC // 2 else ():
            if inst.op.unit == SMEM and inst.defs:
                parts = self.lives_of(inst.defs[0])
                end = min([life.end for life in parts if life.end > slot + 1], default=slot + 1)
                for life in parts:
                    life.end = max(life.end, min(end, slot + _IN_FLIGHT))

    def _cover_loops(self) -> None:
        assert self.bank == SCALAR
        blocks, bounds = self.machine.blocks, self.bounds
        enclosing: list[list[tuple[int, int]]] = []  # each block's loops as slot ranges, outermost first
        for block in blocks:
            loops = [loop for loop in enclosing[-1] if loop[1] > bounds[block.index]] if enclosing else []
            enclosing.append(
                loops + [(bounds[block.index], bounds[block.loop_last + 1])] if block.loop_last >= 0 else loops
            )
        for life in self.lives.values():
            if life.end > bounds[life.block + 1]:
                for start, end in enclosing[bisect_right(bounds, life.end - 1) - 1]:
                    if life.start < start:
                        life.end = end
                        break

    def _follow_lanes(self) -> None:
        blocks, bounds = self.machine.blocks, self.bounds
        leaving = list(self._last_uses)
        used, made = [0] * len(blocks), [0] * len(blocks)
        for number, life in enumerate(leaving):
            made[life.block] |= 1 << number
            for index in self._last_uses[life]:
                used[index] |= 1 << number
        live_in, live_out = [0] * len(blocks), [0] * len(blocks)
        for block in reversed(blocks):
            index = block.index
            for successor in block.succs:
                live_out[index] |= live_in[successor]
            live_in[index] = (live_out[index] | used[index]) & ~made[index]
            for inside in range(index, block.loop_last + 1):
                live_in[inside] |= live_in[index]
                live_out[inside] |= live_in[index]
        before = 0
        for index in range(len(blocks)):
            for number in members(before ^ live_in[index]):
                leaving[number].ranges.append(bounds[index])
            for number in members(made[index]):
                life = leaving[number]
                life.ranges = [life.start] if live_out[index] >> number & 1 else [life.start, life.end]
            for number in members(live_in[index] & ~live_out[index]):
                leaving[number].ranges.append(self._last_uses[leaving[number]][index])
            before = live_out[index]
        for number in members(before):
            leaving[number].ranges.append(bounds[-1])
        for life in leaving:
            life.end = life.ranges[-1]


def _reads_whole_sgprs(inst: MachineInst) -> bool:
    """In wave64 the first half's mask is written before the second half reads its sources. A carry is read by half."""
    op = inst.op
    return any(use.bank == SCALAR and not slot.is_mask for use, slot in zip(inst.uses, op.sources))


def members(bits: int) -> list[int]:
    numbers = []
    while bits:
        numbers.append(bits.bit_length() - 1)
        bits ^= 1 << numbers[-1]
    return numbers


def ranges_of(life: Life) -> list[int]:
    """Starts and ends, in turn."""
    return life.ranges or [life.start, life.end]


def slots_of(ranges: list[int]) -> int:
    """A bit for each."""
    slots = 0
    for at in range(0, len(ranges), 2):
        slots |= (1 << ranges[at + 1] - ranges[at]) - 1 << ranges[at]
    return slots


def pressure(liveness: Liveness) -> list[int]:
    """How many temps are live in each slot."""
    changes = [0] * (liveness.bounds[-1] + 2)
    for life in liveness.lives.values():
        if life.ranges:
            for at, slot in enumerate(life.ranges):
                changes[slot] += -1 if at & 1 else 1
        else:
            changes[life.start] += 1
            changes[life.end] -= 1
    return list(accumulate(changes))
