"""Checks each instruction of machine IR against its row, and that allocated code can be encoded."""

from collections.abc import Callable
from itertools import takewhile

from dagisel.errors import EncodeError
from dagisel.isa.encode import encode
from dagisel.isa.inst import CONSTANT, NULL, OFF, SCALAR, UNASSIGNED, VECTOR, VGPR, Address, Inst, Label, Operand
from dagisel.isa.limits import modifier_fault, operand_fault
from dagisel.isa.printer import register_name
from dagisel.isa.shapes import returns_nothing, width_of
from dagisel.isa.table import (
    ATOMIC,
    BRANCH,
    CALL,
    CONDITIONAL,
    ENDS,
    LDS,
    PSEUDO,
    RELATIVE,
    SWAPS,
    TIED,
    VCC_IN,
    VMEM,
    WMMA,
)
from dagisel.mir import lanes
from dagisel.mir.forms import ALLOCATED, SELECTED, Stage
from dagisel.mir.model import (
    BRANCH_LANES,
    CALL_SITE,
    EDGE,
    INPUTS,
    MASKED,
    ORDER,
    OUTPUTS,
    RELOAD,
    RETURN,
    SPILL,
    Group,
    MachineFunction,
    MachineInst,
    Temp,
)
from dagisel.mir.statement import ASSEMBLY
from dagisel.verify.fault import VerifyError


def _name(operand: Operand) -> str:
    if isinstance(operand, Temp | Group):
        return repr(operand)
    return hex(operand.value) if operand.bank == CONSTANT else register_name(operand.code, operand.size)


def describe(inst: Inst) -> str:
    results, sources = (", ".join(map(_name, operands)) for operands in (inst.defs, inst.uses))
    return f"`{results}{' = ' if results else ''}{inst.op.name} {sources}`"


def check_each(machine: MachineFunction, check: Callable[[MachineInst], None]) -> None:
    for inst in machine.instructions():
        try:
            check(inst)
        except VerifyError as error:
            error.inst = inst
            raise


def _check_branches(labels: list[Label]) -> None:
    known = set(labels)
    if len({label.index for label in labels}) < len(labels):
        raise VerifyError("two labels have the same number")
    for label in labels:
        for inst in label.insts:
            if inst.op.effects & BRANCH and inst.target not in known:
                raise VerifyError(f"{inst.op.name} goes to no label of the function", inst)
            if inst.op.effects & BRANCH and inst is not label.insts[-1]:
                raise VerifyError(f"{inst.op.name} is not at the end of its label", inst)


def verify_instructions(machine: MachineFunction, stage: Stage) -> None:
    _check_branches(machine.all_labels())
    check_each(machine, lambda inst: _check_instruction(machine, inst, stage))


def _check_instruction(machine: MachineFunction, inst: MachineInst, stage: Stage) -> None:
    if inst.op.name in stage.gone:
        raise VerifyError(f"the pseudo-instruction {inst.op.name} is left after the pass that replaces it")
    if inst.op.unit == PSEUDO and not _is_well_formed(machine, inst, stage.form):
        raise VerifyError(f"{describe(inst)} does not have the operands and fields that {inst.op.name} takes")
    for half in (inst, inst.partner):
        if half is not None and half.op.unit != PSEUDO:
            _check_operands(machine, half)


def _is_well_formed(machine: MachineFunction, inst: MachineInst, form: int) -> bool:
    op, defs, uses, moves = inst.op, inst.defs, inst.uses, inst.moves
    mask = uses if op in (BRANCH_LANES, lanes.KILL, lanes.DEMOTE) else uses[len(moves) :] if op is EDGE else []
    if any((part.bank, part.size) != (SCALAR, machine.subtarget.mask_dwords) for part in mask):
        return False
    if op is INPUTS or op is OUTPUTS or op is EDGE:
        targets, sources = (defs, moves) if op is INPUTS else (moves, uses)
        if len(sources) != len(targets) + bool(mask) or mask and form == SELECTED:
            return False
        placed = [target for target in targets if op is INPUTS and machine.wide_vgprs >> max(target.code, 0) & 1]
        if any(isinstance(target, Temp) == (op is OUTPUTS) and target not in placed for target in targets):
            return False
        if op is INPUTS and any(isinstance(source, Temp) or source.bank == CONSTANT for source in sources):
            return False
        pairs = list(zip(targets, sources))
        if any(to.size != 1 or of.size != 1 or (to.bank, of.bank) == (SCALAR, VECTOR) for to, of in pairs):
            return False
        return op is not EDGE or form < ALLOCATED or "busy" in inst.fields
    if op is SPILL or op is RELOAD:
        shape = [len(uses), len(defs)] if op is SPILL else [len(defs), len(uses)]
        if shape != [1, 0] or not isinstance((defs + uses)[0], Temp | Group) or "slot" not in inst.fields:
            return False
        held = len(machine.lane_vgprs) * machine.subtarget.wave_size
        data = (defs + uses)[0]
        widest, slots = (4, machine.frame.size // 4) if data.bank == VECTOR else (1, held)
        return data.size <= widest and inst.fields["slot"] + data.size <= slots
    if op is CALL_SITE or op is RETURN:
        return not any(isinstance(each, Temp | Group) or each.bank == CONSTANT for each in defs + uses)
    if op is ASSEMBLY:
        return all(each.bank != CONSTANT for each in defs + uses)
    return (
        len(defs) == len(op.results) and len(uses) == len(op.sources) and (op is not ORDER or "counters" in inst.fields)
    )


def _check_operands(machine: MachineFunction, inst: Inst) -> None:
    op, subtarget = inst.op, machine.subtarget
    if len(inst.uses) < len(op.sources) or len(inst.defs) < len(op.results) and not op.effects & ATOMIC:
        raise VerifyError(f"{describe(inst)} has too few operands")
    if len(inst.defs) > len(op.results) and not op.effects & (CALL | RELATIVE | SWAPS):
        raise VerifyError(f"{describe(inst)} has too many results")
    takes_one_more = op.effects & (TIED | VCC_IN | RELATIVE | SWAPS) or inst.fields.keys() & {
        "dpp_ctrl",
        "dpp8",
        "tfe",
        "lwe",
    }
    most = len(op.sources) + bool(takes_one_more or inst.fields.get("row_en"))
    if isinstance(inst, MachineInst) and inst.flags & MASKED:
        most = len(op.sources) + (inst.tied >= 0) + 2
        masks = [(use.bank, use.size) for use in inst.uses[most - 2 :]]
        if op.unit not in (LDS, VMEM) or masks != [(SCALAR, subtarget.mask_dwords)] * 2:
            raise VerifyError(f"{describe(inst)} is masked, so it must be an access that ends in two lane masks")
    if len(inst.uses) > most and not op.effects & (CALL | ENDS):
        raise VerifyError(f"{describe(inst)} has too many operands")
    for is_result, operands, slots in ((True, inst.defs, op.results), (False, inst.uses, op.sources)):
        for at, (operand, slot) in enumerate(zip(operands, slots)):
            if isinstance(operand, Group) and any(part.bank != operand.bank for part in operand.parts):
                raise VerifyError(f"{describe(inst)} has a group of mixed banks")
            if operand.bank == CONSTANT:
                if not (slot.takes_constant or operand.code == OFF or op.effects & WMMA or op.format.endswith("BUF")):
                    raise VerifyError(f"{describe(inst)} has a constant out of place")
            elif not (slot.takes_vgpr if operand.bank == VECTOR else slot.takes_sgpr):
                raise VerifyError(f"{describe(inst)} has {'a VGPR' if operand.bank else 'an SGPR'} out of place")
            elif operand.code != NULL and not op.effects & RELATIVE:
                if operand.size != width_of(inst, is_result, at, subtarget.isa, subtarget.wave_size):
                    raise VerifyError(f"{describe(inst)} has an operand of the wrong width")
    if isinstance(inst, MachineInst) and inst.tied >= 0 and not machine.labels:
        tied = inst.uses[inst.tied]
        if not inst.defs or (tied.bank, tied.size) != (inst.defs[0].bank, inst.defs[0].size):
            raise VerifyError(f"{describe(inst)} ties an operand to a result of another kind")


def _content(inst: Inst) -> object:
    operands = [(type(each), each.code, each.size, each.value) for each in inst.defs + inst.uses]
    return inst.op, len(inst.defs), *operands, *inst.fields.items(), inst.partner and _content(inst.partner)


def verify_physical(machine: MachineFunction, stage: Stage, sound: set[object]) -> None:
    """`sound` collects the instructions that have passed, since most are the same from one pass to the next."""
    has_frame = RETURN.name in stage.gone

    def check(inst: MachineInst) -> None:
        content = (_content(inst), has_frame and (inst.reads, inst.writes))
        if content not in sound or inst.op.unit == PSEUDO:
            _check_instruction(machine, inst, stage)
            _check_encoding(machine, inst, has_frame)
            sound.add(content)

    _check_branches(machine.labels)
    check_each(machine, check)
    for inst in takewhile(lambda inst: inst.op.name != "s_getpc_b64", machine.instructions()):
        if any(isinstance(use, Address) for use in inst.uses):
            raise VerifyError(f"{describe(inst)} has a distance from s_getpc_b64, but none comes before it", inst)
    last = next((label.insts[-1] for label in reversed(machine.labels) if label.insts), None)
    effects = last.op.effects if last is not None else 0
    is_over = effects & ENDS or effects & BRANCH and not effects & CONDITIONAL or last and last.op is RETURN
    runs_on = machine.is_entry and machine.has_results  # into the code that takes a shader's results
    if not runs_on and not is_over:
        raise VerifyError("the code runs off its end", last)


def _check_encoding(machine: MachineFunction, inst: MachineInst, has_frame: bool) -> None:
    isa = machine.subtarget.isa
    for operand in inst.defs + inst.uses:
        if operand.code == UNASSIGNED or operand.code + operand.size > 2 * VGPR:
            raise VerifyError(f"{describe(inst)} has an operand with no register")
        if has_frame and operand.code >= VGPR and not (inst.reads | inst.writes) >> operand.code & 1:
            raise VerifyError(f"{describe(inst)} hides a VGPR from the passes for waits and hazards")
    if inst.op.unit == PSEUDO or inst.op.effects & RELATIVE and not has_frame:
        return
    if (inst.op.format == "VOPD") != (inst.partner is not None and inst.partner.op.format == "VOPD"):
        raise VerifyError("a dual instruction is two v_dual_ halves with :: between them")
    if inst.op.effects & ATOMIC and inst.op.results and bool(inst.defs) == returns_nothing(inst.op, inst.fields):
        raise VerifyError(f"{describe(inst)} must have a result just if its cache bits ask for one")
    if fault := operand_fault(inst, isa) or modifier_fault(inst):
        raise VerifyError(f"{describe(inst)} is not valid: {fault}")
    try:
        encode(inst, isa)
    except EncodeError as error:
        raise VerifyError(f"{describe(inst)} cannot be encoded: {error.message}") from None
