"""Cuts a block's body into units: the runs of instructions that the scheduler moves as one.

Instructions are in one unit if SCC, VCC, M0, the PC, a changed denormal mode or a convention's registers live between
them, so units never depend on each other through those. Glued instructions are in one if any of them has an effect
that its temps do not show. Glued arithmetic and plain accesses come apart, so that two divisions can overlap.
"""

from typing import Final

from dagisel.isa.costs import costs_of
from dagisel.isa.inst import M0, NULL, SCALAR, VECTOR, Address, Inst, Operand
from dagisel.isa.table import (
    DOUBLE,
    EXEC_OUT,
    LDS,
    M0_IN,
    MODE_OUT,
    PSEUDO,
    RELATIVE,
    SALU,
    SCC_IN,
    SCC_OUT,
    SMEM,
    SWAPS,
    TRANS,
    VALU,
    VCC_IN,
    VMEM,
)
from dagisel.mir.model import (
    GLUED,
    INPUTS,
    LDS_ACCESSES,
    ORDER,
    OUTPUTS,
    Group,
    MachineInst,
    Temp,
    keeps_order,
    temps_in,
)
from dagisel.mir.statement import ASSEMBLY, Statement
from dagisel.target.subtarget import Subtarget

_NEEDS_GLUE: Final = EXEC_OUT | MODE_OUT | M0_IN | RELATIVE | SWAPS
_IMPLICIT: Final = SCC_IN | SCC_OUT | M0_IN | VCC_IN | MODE_OUT


class Unit:
    __slots__ = (
        "after", "awaits_lds", "blocker", "blockers", "cycles", "done", "effects", "followers", "held", "inputs",
        "insts", "is_load", "is_root", "is_store", "is_trans", "kind", "latency", "other_half", "outputs", "position",
        "reads_sgprs", "ready", "sgprs", "vgprs", "writes_sgprs",
    )  # fmt: skip

    def __init__(self, insts: list[MachineInst]) -> None:
        self.insts = insts
        self.inputs: list[Temp] = []  # those that it does not make itself
        self.outputs: list[Temp] = []
        self.after: list[Unit] = []  # the units that must come first
        self.followers: list[Unit] = []  # and those that have it there
        self.effects = 0  # of all its instructions
        self.kind = PSEUDO  # the hardware's unit; PSEUDO if it is neither arithmetic nor a plain access
        self.is_load = False  # a plain one, or a shuffle through the LDS
        self.is_store = False  # a plain one
        self.is_root = False  # it is needed for more than its outputs
        self.is_trans = False
        self.awaits_lds = False
        self.other_half: Operand | None = None  # of a load into half a register: what the other half's load made
        self.reads_sgprs = False
        self.writes_sgprs = False
        self.cycles = 0  # until the next unit can start
        self.latency = 0  # until its results can be used
        self.vgprs = 0  # of its outputs, those that something reads
        self.sgprs = 0
        # For the heuristics.
        self.done = False
        self.position = 0
        self.blockers = 0  # how many of `after` are not done
        self.blocker: Unit | None = None  # what kept a load out of the last burst
        self.held = 0  # the registers that a unit takes for having gone early
        self.ready = 0  # the cycle when its operands are there


def _is_plain(inst: MachineInst) -> bool:
    if inst.op.name == "s_denorm_mode":
        return True
    if inst.op.effects & _NEEDS_GLUE or keeps_order(inst):
        return False
    return all(not (operand.code >= 0 and operand.code != NULL) for operand in inst.defs)


def _glue_holds(insts: list[MachineInst], first: int) -> bool:
    if not _is_plain(insts[first]):
        return True
    for at in range(first + 1, len(insts)):
        if not insts[at].flags & GLUED:
            break
        if not _is_plain(insts[at]):
            return True
    return False


def _runs(insts: list[MachineInst]) -> list[list[MachineInst]]:
    starts: list[int] = []
    scc = first = 0  # `first` starts the glued run
    m0 = pc = mode = -1  # where each was last written
    follows_outputs = holds = False
    for at, inst in enumerate(insts):
        op = inst.op
        effects = op.effects
        if not inst.flags & GLUED:
            first, mode, holds = at, -1, False
        elif at == first + 1:
            holds = _glue_holds(insts, first)
        since = at - 1 if holds or follows_outputs or op is INPUTS else at
        follows_outputs = op is OUTPUTS
        if effects & _IMPLICIT:
            since = min(since, scc) if effects & SCC_IN else since
            since = min(since, m0) if effects & M0_IN else since
            scc = at if effects & SCC_OUT else scc
            if effects & MODE_OUT:
                since, mode = min(since, mode) if mode >= 0 else since, at
            if effects & VCC_IN:
                mask = temps_in(inst.uses[len(op.sources) :])
                since = min([since, *[k for k in range(first, at) if insts[k].defs and insts[k].defs[0] in mask]])
        if m0 >= 0 and any(use.code == M0 for use in inst.uses):
            since = min(since, m0)
        if pc >= 0 and inst.uses and isinstance(inst.uses[-1], Address):
            since = min(since, pc)
        if inst.defs and inst.defs[0].code == M0:
            m0 = at
        elif not inst.uses and op.name == "s_getpc_b64":
            pc = at
        if since == at or not starts:
            starts.append(at)
        while starts[-1] > since and len(starts) > 1:
            starts.pop()
    ends = starts[1:] + [len(insts)]
    return [[insts[start]] if end == start + 1 else insts[start:end] for start, end in zip(starts, ends)]


def cut_into_units(insts: list[Inst], subtarget: Subtarget) -> list[Unit]:
    costs, passes = costs_of(subtarget.chip), subtarget.wave_size // 32  # a vector instruction takes two in wave64
    units = []
    for run in _runs([inst for inst in insts if isinstance(inst, MachineInst)]):
        unit = Unit(run)
        for inst in run:
            _add_operands(unit, inst)
            op = inst.op
            if op is ASSEMBLY and len(run) == 1 and isinstance(inst, Statement):
                op = inst.arithmetic(subtarget.isa) or op
            pipe, latency = costs.of(op)
            kind = op.unit
            if kind == VALU:
                unit.is_trans = op.effects & (TRANS | DOUBLE) == TRANS
                pipe = passes if unit.is_trans else pipe * passes
            if unit.kind in (PSEUDO, SALU) or kind in (SMEM, LDS, VMEM):
                unit.kind = kind if kind <= VMEM else unit.kind
            start = max(unit.cycles, unit.latency) if kind <= VALU else unit.cycles
            unit.cycles, unit.latency = start + pipe, start + latency
            unit.effects |= op.effects
            if op is ORDER and inst.fields["counters"] & LDS_ACCESSES:
                unit.awaits_lds = True
        units.append(unit)
    return units


def _add_operands(unit: Unit, inst: MachineInst) -> None:
    inputs, outputs = unit.inputs, unit.outputs
    for operand in inst.uses:
        if isinstance(operand, Temp):
            if operand not in inputs and operand not in outputs:
                inputs.append(operand)
        elif isinstance(operand, Group):
            for temp in operand.parts:
                if temp not in inputs and temp not in outputs:
                    inputs.append(temp)
        else:
            continue
        if operand.bank == SCALAR:
            unit.reads_sgprs = True
    for operand in inst.defs:
        if isinstance(operand, Temp):
            outputs.append(operand)
        elif isinstance(operand, Group):
            outputs += operand.parts
        else:
            continue
        if operand.bank != VECTOR:
            unit.writes_sgprs = True
