"""Checks machine code, both as selection leaves it and as it will be encoded."""

from dagisel.isa.encode import EncodeError, encode
from dagisel.isa.inst import CONSTANT, NULL, SCALAR, UNASSIGNED, VECTOR, VGPR, Address, Inst, Label, Operand
from dagisel.isa.limits import operand_fault
from dagisel.isa.table import BRANCH, CONDITIONAL, ENDS, PSEUDO, RELATIVE, SALU, SCC_IN, SCC_OUT, VALU, WMMA, Slot
from dagisel.mir.model import EDGE, Group, MachineFunction, MachineInst, Temp, temps_in
from dagisel.verify.fault import VerifyError


def describe(inst: Inst) -> str:
    def names(operands: list[Operand]) -> str:
        return ", ".join(repr(each) if isinstance(each, (Temp, Group)) else f"#{each.code}" for each in operands)

    return f"`{names(inst.defs)} = {inst.op.name} {names(inst.uses)}`"


def _check_branches(labels: list[Label]) -> None:
    known = set(labels)
    if len({label.index for label in labels}) < len(labels):
        raise VerifyError("two labels have the same number")
    for label in labels:
        for inst in label.insts:
            if inst.op.effects & BRANCH and inst.target not in known:
                raise VerifyError(f"{inst.op.name} goes to no label of the function")
            if inst.op.effects & BRANCH and inst is not label.insts[-1]:
                raise VerifyError(f"{inst.op.name} is not at the end of its label")


def verify_selected(machine: MachineFunction) -> None:
    _check_branches([label for block in machine.blocks for label in block.labels])
    homes = {phi: block.index for block in machine.blocks for phi in block.phis}
    defined: set[Temp] = set()
    padding: set[Temp] = set()
    for block in machine.blocks:
        defined.update(block.phis)
        has_scc = False
        for label in block.labels:
            for inst in label.insts:
                assert isinstance(inst, MachineInst)
                if inst.op.unit != PSEUDO:
                    _check_operands(inst, machine.subtarget.mask_dwords)
                elif inst.op is EDGE:
                    _check_edge(inst, [homes.get(phi, -1) for phi in temps_in(inst.moves)], block.succs)
                if inst.op.effects & SCC_IN and not has_scc:
                    raise VerifyError(f"{describe(inst)} reads SCC, which nothing in its block has set")
                has_scc |= inst.op.effects & SCC_OUT != 0
                for operand in inst.uses:
                    # The end of a group may be there only to fill the operand.
                    for position, temp in enumerate(temps_in([operand])):
                        if temp not in defined and not position:
                            raise VerifyError(f"{describe(inst)} reads {temp} before anything defines it")
                        if temp not in defined:
                            padding.add(temp)
                for temp in temps_in(inst.defs):
                    if temp in padding or temp in defined and temp.bank == VECTOR:
                        raise VerifyError(f"{describe(inst)} defines {temp}, which was defined or read before")
                    defined.add(temp)


def _check_edge(edge: MachineInst, homes: list[int], successors: list[int]) -> None:
    if len(homes) != len(edge.moves) or len(set(homes)) > 1 or not set(homes) <= set(successors):
        raise VerifyError(f"{describe(edge)} does not set the phis of one successor")
    if any(phi.bank == SCALAR and source.bank == VECTOR for phi, source in zip(edge.moves, edge.uses, strict=False)):
        raise VerifyError(f"{describe(edge)} moves a VGPR to an SGPR")


def _check_operands(inst: MachineInst, mask_dwords: int) -> None:
    op = inst.op
    if len(inst.uses) < len(op.sources):
        raise VerifyError(f"{describe(inst)} has too few operands")
    pairs = [*zip(inst.defs, op.results, strict=False), *zip(inst.uses, op.sources, strict=False)]
    for operand, slot in pairs:
        if isinstance(operand, Group) and any(part.bank != operand.bank for part in operand.parts):
            raise VerifyError(f"{describe(inst)} has a group of mixed banks")
        if operand.bank == CONSTANT or operand.code == NULL:
            continue
        if not (slot.takes_vgpr if operand.bank == VECTOR else slot.takes_sgpr):
            raise VerifyError(f"{describe(inst)} has {'an SGPR' if operand.bank == SCALAR else 'a VGPR'} out of place")
        if (
            op.unit in (SALU, VALU)
            and not op.effects & (WMMA | RELATIVE)
            and not _is_as_wide(operand, slot, mask_dwords)
        ):
            raise VerifyError(f"{describe(inst)} has an operand of the wrong width")
    if inst.tied >= 0 and (inst.uses[inst.tied].bank, inst.uses[inst.tied].size) != (
        inst.defs[0].bank,
        inst.defs[0].size,
    ):
        raise VerifyError(f"{describe(inst)} ties an operand to a result of another kind")


def _is_as_wide(operand: Operand, slot: Slot, mask_dwords: int) -> bool:
    return operand.size == (mask_dwords if slot.is_mask else slot.dwords or operand.size)


def verify_final(machine: MachineFunction) -> None:
    isa = machine.subtarget.isa
    _check_branches(machine.labels)
    for label in machine.labels:
        for inst in label.insts:
            assert isinstance(inst, MachineInst)
            if inst.op.unit == PSEUDO:
                raise VerifyError(f"the pseudo-instruction {inst.op.name} is left")
            for operand in inst.defs + inst.uses:
                if operand.code == UNASSIGNED or operand.code + operand.size > 2 * VGPR:
                    raise VerifyError(f"{describe(inst)} has an operand with no register")
            for operand in inst.defs + inst.uses:
                if operand.code >= VGPR and not (inst.reads | inst.writes) >> operand.code & 1:
                    raise VerifyError(f"{describe(inst)} hides a VGPR from the passes for waits and hazards")
            if fault := operand_fault(inst, isa):
                raise VerifyError(f"{describe(inst)} is not valid: {fault}")
            if inst.target is None and not any(isinstance(use, Address) for use in inst.uses):
                try:
                    encode(inst, isa)
                except EncodeError as error:
                    raise VerifyError(f"{describe(inst)} cannot be encoded: {error.message}") from None
    effects = machine.labels[-1].insts[-1].op.effects if machine.labels[-1].insts else 0
    runs_on = machine.function.is_entry and machine.function.result.bits  # into the code that takes a shader's results
    if not runs_on and not (effects & ENDS or effects & BRANCH and not effects & CONDITIONAL):
        raise VerifyError("the code runs off its end")
