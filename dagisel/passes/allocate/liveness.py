"""Where each temp is live, as ranges of slots. Slot n is the moment after instruction n, and a label has one too.

A VGPR is live along the edges that lanes take. An SGPR is live from its first definition to its last use in layout
order, and all through any loop that it enters, since the wave runs every block that some lane needs.
"""

from bisect import bisect_right

from dagisel.isa.inst import SCALAR, VECTOR
from dagisel.isa.table import EARLY_CLOBBER, MAD64, VALU
from dagisel.mir.model import NO_RANGES, Group, MachineFunction, MachineInst, Temp, temps_in
from dagisel.mir.statement import Statement


class Liveness:
    """Of one bank. `ranges` is left empty on a temp that has the one range from `start` to `end`."""

    def __init__(self, machine: MachineFunction, bank: int) -> None:
        self.machine = machine
        self.bank = bank
        self.temps: list[Temp] = []
        self.constrained: list[tuple[int, MachineInst]] = []  # with a group, a tie, moves or a call
        self.bounds: list[int] = []  # each block's first slot, and then the end
        self.phis: set[Temp] = set()
        self._last_uses: dict[Temp, dict[int, int]] = {}  # by block, of VGPRs that leave their own
        self._number()
        if bank == VECTOR:
            self._follow_lanes()
        else:
            self._cover_loops()

    def _number(self) -> None:
        bank, temps = self.bank, self.temps
        seen: set[Temp] = set()
        clobbers = EARLY_CLOBBER | (MAD64 if "mad64_overlap_hazard" in self.machine.subtarget.features else 0)
        runs_in_halves = bank == SCALAR and self.machine.subtarget.wave_size == 64
        slot = 0
        for block in self.machine.blocks:
            index = block.index
            self.bounds.append(slot)
            for phi in block.phis:
                if phi.bank == bank:
                    phi.start, phi.end, phi.block = slot, slot + 1, index
                    seen.add(phi)
                    temps.append(phi)
                    self.phis.add(phi)
            for label in block.labels:
                slot += 1
                for inst in label.insts:
                    assert isinstance(inst, MachineInst)
                    constrained = inst.tied >= 0 or inst.op.format == "PSEUDO"
                    for operand in inst.uses:
                        if operand.bank != bank:
                            continue
                        if isinstance(operand, Temp):
                            if operand.block == index and operand in seen:
                                operand.end = slot
                                continue
                            parts = [operand]
                        elif isinstance(operand, Group):
                            constrained = True
                            parts = operand.parts
                        else:
                            continue
                        for temp in parts:
                            if temp not in seen:  # its value does not matter
                                temp.start, temp.block = slot - 1, index
                                seen.add(temp)
                                temps.append(temp)
                            if temp.block != index and bank == VECTOR:
                                self._last_uses.setdefault(temp, {})[index] = slot
                            else:
                                temp.end = slot
                    for operand in inst.defs:
                        if operand.bank != bank:
                            continue
                        if isinstance(operand, Group):
                            constrained = True
                            parts = operand.parts
                        elif isinstance(operand, Temp):
                            parts = [operand]
                        else:
                            continue
                        for temp in parts:
                            temp.end = slot + 1
                            if temp not in seen:
                                is_early = inst.op.effects & clobbers and inst.tied < 0 and bank == VECTOR
                                is_early = is_early or runs_in_halves and _makes_mask_from_sgprs(inst)
                                temp.start, temp.block = slot - 1 if is_early else slot, index
                                seen.add(temp)
                                temps.append(temp)
                    if constrained:
                        self.constrained.append((slot, inst))
                        if isinstance(inst, Statement):
                            for temp in temps_in(inst.early_results()):
                                temp.start = slot - 1 if temp.bank == bank else temp.start
                    slot += 1
        self.bounds.append(slot)
        for temp in temps:
            temp.ranges, temp.web = NO_RANGES, None

    def _cover_loops(self) -> None:
        assert self.bank == SCALAR
        blocks, bounds = self.machine.blocks, self.bounds
        enclosing: list[list[tuple[int, int]]] = []  # each block's loops as slot ranges, outermost first
        for block in blocks:
            loops = [loop for loop in enclosing[-1] if loop[1] > bounds[block.index]] if enclosing else []
            enclosing.append(
                loops + [(bounds[block.index], bounds[block.loop_last + 1])] if block.loop_last >= 0 else loops
            )
        for temp in self.temps:
            if temp.end > bounds[temp.block + 1]:
                for start, end in enclosing[bisect_right(bounds, temp.end - 1) - 1]:
                    if temp.start < start:
                        temp.end = end
                        break

    def _follow_lanes(self) -> None:
        blocks, bounds = self.machine.blocks, self.bounds
        leaving = list(self._last_uses)
        used, made = [0] * len(blocks), [0] * len(blocks)
        for number, temp in enumerate(leaving):
            made[temp.block] |= 1 << number
            for index in self._last_uses[temp]:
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
                temp = leaving[number]
                temp.ranges = [temp.start] if live_out[index] >> number & 1 else [temp.start, temp.end]
            for number in members(live_in[index] & ~live_out[index]):
                leaving[number].ranges.append(self._last_uses[leaving[number]][index])
            before = live_out[index]
        for number in members(before):
            leaving[number].ranges.append(bounds[-1])
        for temp in leaving:
            temp.end = temp.ranges[-1]


def _makes_mask_from_sgprs(inst: MachineInst) -> bool:
    """In wave64 the first half's mask is written before the second half reads its sources. A carry is read by half."""
    op = inst.op
    if op.unit != VALU or not op.results[-1].is_mask:
        return False
    return any(use.bank == SCALAR and not slot.is_mask for use, slot in zip(inst.uses, op.sources, strict=False))


def members(bits: int) -> list[int]:
    numbers = []
    while bits:
        numbers.append(bits.bit_length() - 1)
        bits ^= 1 << numbers[-1]
    return numbers


def ranges_of(temp: Temp) -> list[int]:
    """Starts and ends, in turn."""
    return temp.ranges or [temp.start, temp.end]
