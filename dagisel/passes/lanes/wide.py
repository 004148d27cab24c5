"""Finds what must run for lanes that are off: all of the wave's, or all of each quad that has one on.

The allocator lets values share a VGPR if no one lane needs both, and copies and spills only the lanes that are on. So
it never sees a *wide* value. Each gets a register here, from a set that the function uses for nothing else, and the
scheduler moves nothing across a write to one.

    %v1 = set_inactive 0, %v0                 v1 = v_cndmask_b32 0, %v0, s60         ! wave
    %v2 = v_mov_b32 %v1 row_shr:1      ->     v1 = v_mov_b32 v1 row_shr:1            ! wave
    %v3 = strict_wwm %v2                      %v3 = v_mov_b32 v1

What a need depends on is wide too, back to the values that only the lanes that are on can have: the results of calls
and atomics, and whatever lanes brought by different edges or out of different trips of a loop.
"""

from dagisel.ir.model import Unsupported
from dagisel.isa.inst import SCALAR, VECTOR, Operand, register
from dagisel.isa.table import ATOMIC, LDS_DIRECT, MODE_OUT, PSEUDO, SALU, SMEM, WRITES_RAY
from dagisel.mir import lanes
from dagisel.mir.abi import SAVED_LANES
from dagisel.mir.model import EDGE, GLUED, INPUTS, IS_COPY, QUADS, WAVE, Group, MachineInst, Temp, temps_in
from dagisel.passes.lanes.registers import assign_registers
from dagisel.passes.lanes.sources import Sources, reads_exec


class Widener:
    def __init__(self, sources: Sources, needs: list[tuple[MachineInst, int]]) -> None:
        self.sources = sources
        self.machine = sources.machine
        self.modes: dict[Temp, int] = {}  # of the wide values
        self.has_inactive = self._from_set_inactive() if needs else set()
        self.narrow: dict[Temp, Temp] = {}  # an ordinary copy of each wide value that needs one
        for mode in (WAVE, QUADS):
            for need in [need for need, own in needs if own == mode]:
                self._widen(need, mode)

    def _from_set_inactive(self) -> set[Temp]:
        """The values whose lanes that are off the IR has defined."""
        found: set[Temp] = set()
        count = -1
        while count != len(found):
            count = len(found)
            for inst in self.sources.homes:
                if inst.op is EDGE:
                    found.update([phi for phi, value in zip(inst.phis(), inst.uses, strict=True) if value in found])
                elif inst.op is lanes.SET_INACTIVE or inst.op is not lanes.STRICT_WWM and self._reads(inst, found):
                    found.update(temps_in(inst.defs))
        return found

    def _reads(self, inst: MachineInst, values: set[Temp]) -> bool:
        setter = self.sources.setters.get(inst)
        return not values.isdisjoint(temps_in(inst.uses + (setter.uses if setter else [])))

    def _can_widen(self, inst: MachineInst) -> bool:
        """What asks which lanes are on keeps its answer, unless it is meant to see the others."""
        op = inst.op
        if op.unit == PSEUDO:
            return op in lanes.COPIES or op is lanes.SET_INACTIVE
        if op.name == "v_readfirstlane_b32" or reads_exec(inst):
            return self._reads(inst, self.has_inactive)
        return not op.effects & (ATOMIC | WRITES_RAY | MODE_OUT)

    def _widen(self, need: MachineInst, mode: int) -> None:
        sources = self.sources
        pending: list[tuple[Operand, int]] = []  # each with the block that reads it
        insts = [need] if need.op is lanes.SET_INACTIVE or need.op.unit == LDS_DIRECT else []
        if not insts:
            pending += [(temp, sources.homes[need]) for temp in temps_in(need.uses)]
        seen: set[Operand] = set()
        while insts or pending:
            if insts:
                inst = insts.pop()
                if not inst.flags & (WAVE | QUADS) and self._can_widen(inst):
                    self._mark(inst, mode, need)
                    used = inst.uses[:1] if inst.op is lanes.SET_INACTIVE else inst.uses
                    pending += [(temp, sources.homes[inst]) for temp in temps_in(used)]
                    if inst in sources.setters and inst.op.unit != LDS_DIRECT:
                        insts.append(sources.setters[inst])
                continue
            temp, user = pending.pop()
            if not isinstance(temp, Temp) or temp not in sources.blocks_of:
                continue
            maker = sources.makers.get(temp)
            if temp.bank == VECTOR and not self._may_be_wide(temp, maker, user):
                if temp in self.has_inactive:
                    what = "a divergent join or loop, a call, inline assembly or an atomic"
                    raise Unsupported(f"a whole-wave value cannot pass through {what}", need.location)
            elif maker is not None and maker.op is not INPUTS:
                insts.append(maker)
            elif temp not in seen:
                seen.add(temp)
                if temp.bank == VECTOR:
                    self.modes.setdefault(temp, mode)
                pending += [(value, sources.homes[edge]) for edge, value in sources.incoming.get(temp, [])]

    def _may_be_wide(self, temp: Temp, maker: MachineInst | None, user: int) -> bool:
        sources = self.sources
        if sources.is_left_behind(temp, user):
            return False
        if maker is None:
            return not sources.is_join(sources.blocks_of[temp])
        return self._can_widen(maker) or maker is sources.code[0][0] and maker.op is INPUTS and self.machine.is_entry

    def _mark(self, inst: MachineInst, mode: int, need: MachineInst) -> None:
        """A scalar instruction runs alike for any lanes, but is marked so that it is visited once."""
        inst.flags |= mode
        self.sources.record(inst, "wave" if mode == WAVE else "quads", need)
        self.modes.update({temp: mode for temp in temps_in(inst.defs) if temp.bank == VECTOR})

    def rewrite(self) -> None:
        machine, sources = self.machine, self.sources
        for inst in sources.homes:
            self._make_real(inst)
            if inst.op.unit in (SALU, SMEM) and not reads_exec(inst):
                inst.flags &= ~(WAVE | QUADS)
        if not self.modes:
            return
        for inst, index in sources.homes.items():
            inst.uses = [self._operand(inst, at, index) for at in range(len(inst.uses))]
        for block, insts in zip(machine.blocks, sources.code, strict=True):
            code = self._copies(block.phis, insts[0])
            for inst in insts:
                code += [inst, *self._copies(temps_in(inst.defs), inst)]
            block.labels[0].insts = list(code)
        assign_registers(sources, self.modes)

    def _make_real(self, inst: MachineInst) -> None:
        subtarget = self.machine.subtarget
        if inst.op is lanes.SET_INACTIVE:
            inst.op = subtarget.isa["v_cndmask_b32"]
            inst.uses = [*inst.uses, register(SAVED_LANES, subtarget.mask_dwords)]
        elif inst.op in lanes.COPIES:
            reads_lane = (inst.defs[0].bank, inst.uses[0].bank) == (SCALAR, VECTOR)
            inst.op = subtarget.isa["v_readfirstlane_b32" if reads_lane else "sv"[inst.defs[0].bank] + "_mov_b32"]

    def _operand(self, inst: MachineInst, position: int, index: int) -> Operand:
        """The allocator may have to move what an ordinary instruction ties, groups or passes on."""
        operand = inst.uses[position]
        is_wide = inst.moves[position] in self.modes if inst.op is EDGE else inst.flags & (WAVE | QUADS) != 0
        is_placed = not is_wide and (inst.op.unit == PSEUDO or position == inst.tied or operand.size > 1)
        parts = temps_in([operand])
        if not any(part in self.modes for part in parts):
            return operand
        for at, part in enumerate(parts):
            if part in self.modes and (is_placed or self.sources.is_left_behind(part, index)):
                parts[at] = self.narrow.get(part) or self.narrow.setdefault(part, self.machine.temp(VECTOR))
        return Group(parts) if len(parts) > 1 else parts[0]

    def _copies(self, made: list[Temp], place: MachineInst) -> list[MachineInst]:
        move = self.machine.subtarget.isa["v_mov_b32"]
        flags = IS_COPY | place.flags & GLUED if place.defs else IS_COPY
        return [
            MachineInst(move, [self.narrow[temp]], [temp], flags=flags).at(place)
            for temp in made
            if temp in self.narrow
        ]
