"""Where each value of selected machine IR comes from, and where lanes wait as it runs."""

from dagisel.analysis.waiting import after_entering
from dagisel.isa.inst import EXEC, M0, Operand
from dagisel.isa.table import EXEC_IN, LDS, M0_IN, NEEDS_LANES, PERMLANE, SCC_IN, SCC_OUT, TRANSPOSES, VALU, WMMA
from dagisel.mir.blocks import Graph
from dagisel.mir.causes import Cause
from dagisel.mir.model import (
    BRANCH_LANES,
    EDGE,
    GLUED,
    INPUTS,
    OUTPUTS,
    QUADS,
    WAVE,
    MachineFunction,
    MachineInst,
    Temp,
    temps_in,
)
from dagisel.passes.exec import waiting_sets


def reads_exec(inst: MachineInst) -> bool:
    return inst.op.effects & EXEC_IN != 0 or any(use.code | 1 == EXEC + 1 for use in inst.uses)


def sees_lanes(inst: MachineInst) -> bool:
    """Whether its result in one lane depends on which others are on."""
    op = inst.op
    if op.unit == VALU and (op.effects & (NEEDS_LANES | PERMLANE | WMMA) or inst.fields.keys() & {"dpp_ctrl", "dpp8"}):
        return True
    return op.unit == LDS and inst.access is None or op.effects & TRANSPOSES != 0 or reads_exec(inst)


class Sources:
    def __init__(self, machine: MachineFunction) -> None:
        self.machine = machine
        self.code: list[list[MachineInst]] = []  # of each block
        self.homes: dict[MachineInst, int] = {}
        self.makers: dict[Temp, MachineInst] = {}
        self.blocks_of: dict[Temp, int] = {}  # that define them
        self.incoming: dict[Temp, list[tuple[MachineInst, Operand]]] = {}  # each phi's edges, with its value
        self.setters: dict[MachineInst, MachineInst] = {}  # of the SCC or the M0 that each reads
        self.feeders: dict[MachineInst, MachineInst] = {}  # that hand each its operands in named registers
        for block in machine.blocks:
            self.code.append([inst for inst in block.labels[0].insts if isinstance(inst, MachineInst)])
            block.diverges = len(block.succs) == 2 and self.code[-1][-1].op is BRANCH_LANES
            self.blocks_of.update(dict.fromkeys(block.phis, block.index))
            self._note(self.code[-1], block.index)
        self.graph = Graph(machine.blocks)
        self.waiting, self.left = waiting_sets(self.graph)

    def _note(self, insts: list[MachineInst], index: int) -> None:
        scc = m0 = previous = insts[0]
        for inst in insts:
            if inst.flags & GLUED and (inst.op is INPUTS or previous.op is OUTPUTS):
                self.feeders[inst] = previous
            previous = inst
            self.homes[inst] = index
            if inst.op.effects & (SCC_IN | M0_IN):
                self.setters[inst] = scc if inst.op.effects & SCC_IN else m0
            scc = inst if inst.op.effects & SCC_OUT else scc
            m0 = inst if inst.defs and inst.defs[0].code == M0 else m0
            for temp in temps_in(inst.defs):
                self.makers[temp], self.blocks_of[temp] = inst, index
            if inst.op is EDGE:
                for phi, value in zip(inst.phis(), inst.uses, strict=True):
                    self.incoming.setdefault(phi, []).append((inst, value))

    def has_every_lane(self, index: int) -> bool:
        """Whether no lanes wait elsewhere while a block runs."""
        return not after_entering(self.waiting[index], index)

    def is_join(self, index: int) -> bool:
        """Whether lanes may come to a block by different edges."""
        return index in self.waiting[index][:1]

    def is_left_behind(self, temp: Temp, user: int) -> bool:
        """Whether it is made in a loop that lanes leave at different times on their way to a block."""
        loops = self.graph.loops_around(self.blocks_of.get(temp, 0))
        return any(self.left[header] and not self.graph.holds(header, user) for header in loops)

    def record(self, inst: MachineInst, kind: str, need: MachineInst) -> None:
        if self.machine.causes is not None and (kind in ("wave", "quads") or not inst.flags & (WAVE | QUADS)):
            self.machine.lane_causes[inst] = Cause(kind, need)
