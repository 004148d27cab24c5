"""Gives wide values their VGPRs, by a linear scan. They are never spilled.

A value is live from its first write to its last read in layout order, and all through any loop that it enters.
"""

from typing import Final

from dagisel.ir.model import Unsupported
from dagisel.isa.inst import VECTOR, VGPR, Inst, Operand, register
from dagisel.isa.table import EARLY_CLOBBER, MAD64, PSEUDO, VALU
from dagisel.mir.blocks import tail_start
from dagisel.mir.model import EDGE, INPUTS, IS_COPY, QUADS, WAVE, Group, MachineBlock, MachineInst, Temp, temps_in
from dagisel.passes.lanes.sources import Sources
from dagisel.target.chips import MAX_VGPRS

_LEAST_LEFT: Final = 8  # VGPRs, for the allocator


class _Row:
    """Neighbouring registers that are taken and freed together."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.start = -1
        self.end = 0
        self.first = -1


def assign_registers(sources: Sources, modes: dict[Temp, int]) -> None:
    """`modes` has the wide values, each with the lanes that it is made for."""
    scan = _Scan(sources, modes)
    for block in sources.machine.blocks:
        scan.replace_phis(block)
    for block in sources.machine.blocks:
        scan.gather(block)
    scan.measure()
    scan.place()


class _Scan:
    def __init__(self, sources: Sources, modes: dict[Temp, int]) -> None:
        self.machine = sources.machine
        self.modes = modes
        subtarget = self.machine.subtarget
        self.limit = MAX_VGPRS if subtarget.options.max_vgprs else subtarget.vgpr_limit  # the option's is only an aim
        self.carriers: dict[Temp, Temp] = {}  # of each phi
        self.readers: dict[Temp, int] = {}  # how many are still to come
        self.places: dict[Temp, tuple[_Row, int]] = {}
        self.defined = set(sources.blocks_of)
        for inst in self.machine.instructions():
            self.defined.update(temps_in(inst.defs))
            for temp in temps_in(inst.uses):
                self.readers[temp] = self.readers.get(temp, 0) + 1

    def _move(self, target: Temp, source: Operand, mode: int, place: Inst) -> MachineInst:
        assert isinstance(place, MachineInst)
        self.modes[target] = mode
        return MachineInst(self.machine.subtarget.isa["v_mov_b32"], [target], [source], flags=IS_COPY | mode).at(place)

    def _carrier(self, phi: Temp) -> Temp:
        if phi not in self.carriers:
            self.carriers[phi] = self.machine.temp(VECTOR)
            self._new_row([self.carriers[phi]])
        return self.carriers[phi]

    def replace_phis(self, block: MachineBlock) -> None:
        """A value goes to its phi through a register that nothing else reads, so it may be set before the branch."""
        insts, modes = block.labels[0].insts, self.modes
        tail = tail_start(insts)
        for edge in insts[tail:]:
            if edge.op is EDGE and isinstance(edge, MachineInst):
                pairs = list(zip(edge.phis(), edge.uses, strict=True))
                insts[tail:tail] = [self._move(self._carrier(p), v, modes[p], edge) for p, v in pairs if p in modes]
                edge.moves = [phi for phi, _ in pairs if phi not in modes]
                edge.uses = [value for phi, value in pairs if phi not in modes]
        insts[:0] = [self._move(phi, self._carrier(phi), modes[phi], insts[0]) for phi in block.phis if phi in modes]
        block.phis = [phi for phi in block.phis if phi not in modes]

    def _new_row(self, temps: list[Temp]) -> None:
        row = _Row(len(temps))
        self.places.update({temp: (row, at) for at, temp in enumerate(temps)})

    def _is_in_a_row(self, temps: list[Temp]) -> bool:
        if not all(temp in self.places for temp in temps):
            return False
        row, first = self.places[temps[0]]
        return all(self.places[temp] == (row, first + at) for at, temp in enumerate(temps))

    def gather(self, block: MachineBlock) -> None:
        """Puts each value in a row, and copies the groups and tied operands that are not in one of their own."""
        code: list[Inst] = []
        made_here: set[Temp] = set()
        unread = self.readers
        for inst in block.labels[0].insts:
            assert isinstance(inst, MachineInst)
            mode = inst.flags & (WAVE | QUADS)
            is_tied = inst.tied >= 0 and inst.defs[0].bank == VECTOR
            read = temps_in(inst.uses)
            for position, operand in enumerate(list(inst.uses) if mode and inst.op.unit != PSEUDO else []):
                parts = temps_in([operand])
                if is_tied and position == inst.tied:
                    reads = temps_in(inst.uses if inst.fields.keys() & {"dpp_ctrl", "dpp8"} else [operand])
                    is_spare = all(part in made_here and unread.get(part) == reads.count(part) for part in parts)
                    is_ready = is_spare and self._is_in_a_row(parts)
                else:
                    is_ready = len(parts) < 2 or self._is_in_a_row(parts) or self.modes.keys().isdisjoint(parts)
                if not is_ready:
                    copies = [self.machine.temp(VECTOR) for _ in parts]
                    for copy, part in zip(copies, parts, strict=True):
                        if part in self.defined:  # the end of a group may only fill it
                            code.append(self._move(copy, part, mode, inst))
                    self._new_row(copies)
                    inst.uses[position] = Group(copies) if len(copies) > 1 else copies[0]
            for position, operand in enumerate(inst.defs):
                parts = [temp for temp in temps_in([operand]) if temp in self.modes and temp not in self.places]
                if parts and is_tied and not position:
                    olds = temps_in([inst.uses[inst.tied]])
                    self.places.update({new: self.places[old] for new, old in zip(parts, olds, strict=True)})
                    inst.tied = -1
                elif parts:
                    self._new_row(parts)
                made_here.update(parts)
            for temp in read:
                unread[temp] = unread.get(temp, 0) - 1
            code.append(inst)
        block.labels[0].insts = code

    def measure(self) -> None:
        """An instruction reads at an even moment, and writes at the next."""
        bounds, now = [], 0
        for block in self.machine.blocks:
            bounds.append(now)
            for inst in block.labels[0].insts:
                is_early = inst.op.effects & (EARLY_CLOBBER | MAD64) or inst.op.unit != VALU
                for moment, operands in ((now, inst.uses), (now if is_early else now + 1, inst.defs)):
                    for temp in temps_in(operands):
                        if temp in self.places:
                            row = self.places[temp][0]
                            row.start, row.end = moment if row.start < 0 else row.start, max(row.end, moment + 1)
                now += 2
        bounds.append(now)
        for row in {row for row, _ in self.places.values()}:
            for block in self.machine.blocks:
                if block.loop_last >= 0:
                    start, end = bounds[block.index], bounds[block.loop_last + 1]
                    if row.start <= start < row.end:
                        row.end = max(row.end, end)

    def _eligible(self) -> int:
        """They keep their lanes through calls, and are clear of the arguments and results.

        A shader's wide argument stays where it arrives if it can, and is moved for the whole wave if not.
        """
        machine, first = self.machine, self.machine.blocks[0].labels[0].insts[0]
        assert isinstance(first, MachineInst)
        eligible = (1 << self.limit) - 1 & ~(machine.named >> VGPR)
        eligible &= machine.frame.lasting_vgprs()
        for temp, place in zip(temps_in(first.defs), first.moves, strict=True) if first.op is INPUTS else ():
            if temp in self.places and eligible >> place.code - VGPR & 1:
                self.places[temp][0].first = place.code - VGPR
            elif temp in self.places:
                first.flags |= WAVE
            elif place.bank == VECTOR:
                eligible &= ~(1 << place.code - VGPR)
        return eligible

    def place(self) -> None:
        machine, eligible = self.machine, self._eligible()
        live: list[_Row] = []
        used = 0
        for row in sorted(
            dict.fromkeys([row for row, _ in self.places.values()]), key=lambda row: (row.start, row.first < 0)
        ):
            live = [other for other in live if other.end > row.start]
            free = eligible & ~sum([(1 << other.width) - 1 << other.first for other in live])
            ones = (1 << row.width) - 1
            if row.first < 0:
                row.first = next((at for at in range(free.bit_length()) if free >> at & ones == ones), -1)
            used |= ones << max(row.first, 0)
            if row.first < 0 or used.bit_count() > self.limit - _LEAST_LEFT:
                raise Unsupported("more whole-wave values are live at once than the VGPRs can hold")
            live.append(row)
        machine.wide_vgprs = used << VGPR
        for inst in machine.instructions():
            inst.defs, inst.uses = [self._register(each) for each in inst.defs], list(map(self._register, inst.uses))

    def _register(self, operand: Operand) -> Operand:
        parts = temps_in([operand])
        if not parts or parts[0] not in self.places:
            return operand
        row, at = self.places[parts[0]]
        return register(VGPR + row.first + at, len(parts))
