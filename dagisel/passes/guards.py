"""Turns a run of guarded accesses into straight code, in which each access carries its own lane mask.

Each guard is a branch, and the scheduler sees no further than a block, so a kernel that tests its bounds at every
access makes one trip to memory after another. The arithmetic under a guard is done for all lanes, which is harmless.
A uniform guard's mask is all lanes or none.

          edge 0; branch_lanes %m, then, join
    then: %x = global_load_b32 %a; edge %x      ->    %z = v_mov_b32 0
    join: %y = phi                                    %y = global_load_b32 %a, %z, %m, %all   ! masked

After allocation `lower_masks` sets EXEC around such accesses, so that no copy or reload comes under a mask.
"""

from typing import Final

from dagisel.isa.constants import word
from dagisel.isa.costs import costs_of
from dagisel.isa.inst import CONSTANT, EXEC, NULL, SCALAR, VECTOR, Address, Inst, Operand, register
from dagisel.isa.table import (
    CALL,
    EXEC_IN,
    EXEC_OUT,
    LDS,
    M0_IN,
    MODE_IN,
    MODE_OUT,
    NEEDS_LANES,
    PERMLANE,
    SALU,
    TRANSPOSES,
    VALU,
    VCC_IN,
    VMEM,
    WHOLE_QUAD,
    WMMA,
)
from dagisel.mir.blocks import writes_exec
from dagisel.mir.model import (
    BRANCH_LANES,
    EDGE,
    EXACT,
    GLUED,
    INPUTS,
    MASKED,
    QUADS,
    WAVE,
    Group,
    MachineBlock,
    MachineFunction,
    MachineInst,
    Temp,
    keeps_order,
    temps_in,
)
from dagisel.mir.registers import noted

_MOST_CYCLES: Final = 20  # of arithmetic under a guard, for each access
_MOST_ACCESSES: Final = 8
_SEES_LANES: Final = NEEDS_LANES | PERMLANE | WMMA | EXEC_IN | EXEC_OUT | MODE_OUT | M0_IN | TRANSPOSES | WHOLE_QUAD


def mask_guarded_accesses(machine: MachineFunction) -> None:
    blocks = machine.blocks
    if sum([len(block.succs) == 2 for block in blocks]) < 2:
        return
    entries = [0] * len(blocks)
    for block in blocks:
        for successor in block.succs:
            entries[successor] += 1
    guards = {at for at in range(len(blocks) - 2) if _is_guard(machine, at, entries)}
    # One alone has nothing to overlap with, and a wave may skip it.
    linked = {at for at in guards if at - 2 in guards and not any(map(keeps_order, _body(blocks[at])))}
    linked |= {at - 2 for at in linked}
    if not linked:
        return
    kept: list[MachineBlock] = []
    places: list[int] = []
    merger = _Merger(machine)
    for at, block in enumerate(blocks):
        if at - 2 in linked:
            merger.merge(kept[-1], blocks[at - 1], block)
        elif at - 1 not in linked:
            kept.append(block)
            merger.all_lanes = None
        places.append(len(kept) - 1)
    for index, block in enumerate(kept):
        block.index, block.succs = index, [places[successor] for successor in block.succs]
        block.loop_last = places[block.loop_last] if block.loop_last >= 0 else -1
    machine.blocks = kept


def _body(block: MachineBlock) -> list[MachineInst]:
    insts = block.labels[0].insts[:-1]
    return [inst for inst in insts if isinstance(inst, MachineInst) and inst.op is not EDGE and inst.op is not INPUTS]


def _is_guard(machine: MachineFunction, at: int, entries: list[int]) -> bool:
    """Whether the block branches over a few plain accesses and their arithmetic."""
    block, guarded, join = machine.blocks[at : at + 3]
    if sorted(block.succs) != [at + 1, at + 2] or guarded.succs != [at + 2] or entries[at + 1 : at + 3] != [1, 2]:
        return False
    if guarded.phis or any(not phi.bank for phi in join.phis):
        return False
    costs = costs_of(machine.subtarget.chip)
    masks: set[Temp] = set()  # made here, so that only the lanes that are on have their bits set
    cycles = accesses = 0
    is_far = False
    for inst in _body(guarded):
        op = inst.op
        if keeps_order(inst) or op.effects & _SEES_LANES or inst.fields.keys() & {"dpp_ctrl", "dpp8", "tfe"}:
            return False
        if inst.flags & (EXACT | QUADS | WAVE):
            return False
        if any(operand.bank == SCALAR and operand.code >= 0 and operand.code != NULL for operand in inst.defs):
            return False
        if any(operand.code | 1 == EXEC + 1 for operand in inst.uses):
            return False
        if masks and not masks.isdisjoint(temps_in(inst.uses[: -1 if _takes_mask(inst) else None])):
            return False
        if op.unit in (VMEM, LDS) and inst.access is not None and inst.tied < 0:
            accesses += 1
            is_far |= op.unit == VMEM
        elif op.unit == VALU or op.unit == SALU:
            cycles += costs.of(op).pipe
            masks.update([temp for temp in temps_in(inst.defs) if op.unit == VALU and temp.bank == SCALAR])
        else:
            return False
    return is_far and accesses <= _MOST_ACCESSES and cycles <= _MOST_CYCLES + 4 * accesses


def _takes_mask(inst: Inst) -> bool:
    return inst.op.unit == VALU and bool(inst.op.sources) and inst.op.sources[-1].is_mask


def _edge_values(block: MachineBlock) -> dict[Operand, Operand]:
    edges = [inst for inst in block.labels[0].insts[-3:] if isinstance(inst, MachineInst) and inst.op is EDGE]
    return {phi: value for edge in edges for phi, value in zip(edge.moves, edge.uses, strict=True)}


def _as_operand(temps: list[Temp]) -> Operand:
    return temps[0] if len(temps) == 1 else Group(temps)


def _renamed(operand: Operand, names: dict[Operand, Operand]) -> Operand:
    if isinstance(operand, Group):
        return Group(temps_in([names.get(part, part) for part in operand.parts]))
    return names.get(operand, operand)


def _identity(operand: Operand) -> object:
    if isinstance(operand, Group):
        return tuple(operand.parts)
    if isinstance(operand, Temp):
        return operand
    is_number = operand.bank == CONSTANT and not isinstance(operand, Address)
    return (operand.code, operand.value) if is_number else object()  # a named register may have changed


class _Merger:
    def __init__(self, machine: MachineFunction) -> None:
        self.machine = machine
        self.suffix = f"_b{machine.subtarget.wave_size}"
        self.all_lanes: Operand | None = None  # a copy of EXEC, while it is good
        self.insts: list[Inst] = []
        self.made: dict[tuple[object, ...], Operand] = {}  # by the arithmetic of earlier guards, since `all_lanes` was

    def _add(self, name: str, result: Operand, uses: list[Operand], place: MachineInst, flags: int = 0) -> Operand:
        self.insts.append(MachineInst(self.machine.subtarget.isa[name], [result], uses, flags=flags).at(place))
        return result

    def _new_mask(self) -> Operand:
        return _as_operand([self.machine.temp(SCALAR) for _ in range(self.machine.subtarget.mask_dwords)])

    def _in_vgpr(self, value: Operand, place: MachineInst) -> Temp:
        temp = self.machine.temp(VECTOR)
        self._add("v_mov_b32", temp, [value], place)
        return temp

    def _without_repeats(self, body: list[MachineInst], leaving: list[Operand]) -> list[MachineInst]:
        """LLVM sinks an address into each guard that needs it."""
        same: dict[Operand, Operand] = {}
        kept = []
        for inst in body:
            if same:
                inst.uses = [_renamed(use, same) for use in inst.uses]
            is_plain = inst.op.unit == VALU and not inst.op.effects & (MODE_IN | VCC_IN) and not inst.flags & GLUED
            results = temps_in(inst.defs)
            if is_plain and results and inst.tied < 0 and all(temp.bank and temp not in leaving for temp in results):
                key = (inst.op, *inst.fields.items(), *[_identity(use) for use in inst.uses])
                earlier = self.made.setdefault(key, inst.defs[0])
                if earlier is not inst.defs[0] and len(temps_in([earlier])) == len(results):
                    same.update(zip(results, temps_in([earlier]), strict=True))
                    continue
            kept.append(inst)
        return kept

    def merge(self, block: MachineBlock, guarded: MachineBlock, join: MachineBlock) -> None:
        otherwise, results = _edge_values(block), _edge_values(guarded)
        insts = self.insts = block.labels[0].insts
        branch = insts.pop()
        assert isinstance(branch, MachineInst)
        while insts and insts[-1].op is EDGE:
            insts.pop()
        is_inverted = block.succs[0] == join.index
        if branch.op is BRANCH_LANES:
            lanes = branch.uses[0]
            lanes = self._add("s_not" + self.suffix, self._new_mask(), [lanes], branch) if is_inverted else lanes
        else:
            choices = [word(0), word(0xFFFFFFFF)][:: 1 if is_inverted else -1]
            lanes = self._add("s_cselect" + self.suffix, self._new_mask(), choices, branch, GLUED)
        if self.all_lanes is None:
            everyone = register(EXEC, self.machine.subtarget.mask_dwords)
            self.all_lanes = self._add("s_mov" + self.suffix, self._new_mask(), [everyone], branch)
            self.made = {}
        body = self._without_repeats(_body(guarded), list(results.values()))
        read = {temp for inst in body for temp in temps_in(inst.uses)}
        phis: dict[Operand, Temp] = {results[phi]: phi for phi in join.phis if phi in results and phi in otherwise}
        sources = list(results.values())
        for inst in body:
            if inst.access is not None:
                loaded = temps_in(inst.defs)
                inst.flags = inst.flags & ~GLUED | MASKED
                inst.uses = list(inst.uses)
                if loaded and all(each in phis and each not in read and sources.count(each) == 1 for each in loaded):
                    inst.tied, inst.defs = len(inst.uses), [_as_operand([phis[each] for each in loaded])]
                    inst.uses.append(_as_operand([self._in_vgpr(otherwise.pop(phis[each]), inst) for each in loaded]))
                    for each in loaded:
                        del results[phis[each]]
                inst.uses += [lanes, self.all_lanes]
            insts.append(inst)
        # An edge gives no value to a phi that is undefined on it.
        for phi, value in (otherwise | results).items():
            if phi not in results or phi not in otherwise:
                self._add("v_mov_b32", phi, [value], branch)
                continue
            chosen = value if value.bank == VECTOR else self._in_vgpr(value, branch)
            self._add("v_cndmask_b32", phi, [otherwise[phi], chosen, lanes], branch)
        following = join.labels[0].insts
        if any(writes_exec(inst) or inst.op.effects & CALL for inst in following):
            self.all_lanes = None
        insts += following
        block.succs = join.succs


def lower_masks(machine: MachineFunction) -> None:
    """SCC is dead at every access."""
    subtarget = machine.subtarget
    everyone = register(EXEC, subtarget.mask_dwords)
    narrow, move = (subtarget.isa[f"{name}_b{subtarget.wave_size}"] for name in ("s_and", "s_mov"))
    for label in machine.labels:
        if not any(isinstance(inst, MachineInst) and inst.flags & MASKED for inst in label.insts):
            continue
        out: list[Inst] = []
        restore: MachineInst | None = None
        current = -1  # the register of the mask that EXEC is narrowed to
        for inst in label.insts:
            assert isinstance(inst, MachineInst)
            if restore is not None and out[-1] is restore and inst.flags & MASKED:
                out.pop()
            else:
                current = -1
            if not inst.flags & MASKED:
                out.append(inst)
                continue
            lanes, all_lanes = [register(use.code, use.size) for use in inst.uses[-2:]]
            if lanes.code != current:
                out.append(noted(MachineInst(narrow, [everyone], [all_lanes, lanes]).at(inst)))
            inst.uses, inst.tied, inst.flags = inst.uses[: len(inst.op.sources)], -1, inst.flags & ~MASKED
            current, restore = lanes.code, noted(MachineInst(move, [everyone], [all_lanes]).at(inst))
            out += [noted(inst), restore]
        label.insts = out
