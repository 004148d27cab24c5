"""Rules on an instruction's operands that its encoding alone does not enforce."""

from typing import Final

from dagisel.host import NO_FORK
from dagisel.isa.formats import is_mix
from dagisel.isa.inst import LITERAL, NULL, SCC, SHARED_BASE, VCC, VGPR, Inst, Operand
from dagisel.isa.table import LOAD, NEEDS_LANES, ONE_SCALAR, PERMLANE, SWAPS, TIED, VALU, VCC_IN, InstructionSet, Opcode

VGPR_BANKS: Final = 4


def operand_fault(inst: Inst, isa: InstructionSet) -> str:
    """What is wrong with the operands; empty if nothing is."""
    halves = [inst] if inst.partner is None else [inst, inst.partner]
    for half in halves:
        for operand in half.defs + half.uses:
            if 0 <= operand.code < VCC and operand.size > 1 and operand.code % (2 if operand.size == 2 else 4):
                return "an SGPR tuple is misaligned"
    if inst.op.is_image:
        with NO_FORK:
            from dagisel.isa.graphics import image_fault

        return image_fault(inst)
    if inst.op.unit != VALU:
        return ""
    limit = 1 if inst.op.effects & ONE_SCALAR else 2
    if _scalar_values(halves) > limit:
        return f"it reads more than {'one scalar value' if limit == 1 else 'two scalar values'}"
    if inst.partner is not None:
        both_move = inst.op is inst.partner.op and len(inst.op.sources) == 1
        if not (both_move and isa.chip.generation > 11) and shares_bank(inst, inst.partner, VGPR_BANKS):
            return "the halves of a dual instruction read VGPRs of the same bank"
    return ""


def modifier_fault(inst: Inst) -> str:
    """Names a field that the encoding has room for but the instruction gives no meaning; empty if there is none."""
    op, fields = inst.op, inst.fields
    if op.unit != VALU:
        if op.name.startswith("s_buffer") and fields.get("offset", 0) < 0:
            return "its offset is negative"
        return "only a load takes tfe" if fields.get("tfe") and not (op.effects & LOAD or op.is_image) else ""
    slots = op.results + op.sources
    if "dpp_ctrl" in fields or "dpp8" in fields:
        is_packed = op.format == "VOP3P" and not (op.results[0].type == "f32" or is_mix(op))
        crosses_lanes = op.effects & (PERMLANE | NEEDS_LANES | SWAPS)
        if is_packed or crosses_lanes or any(slot.dwords > 1 for slot in slots) or op.name == "v_pk_fmac_f16":
            return "it has no DPP form"
    if op.format != "VOP3P":
        floats = sum([1 << index for index, slot in enumerate(op.sources) if "f" in slot.type])
        if (fields.get("neg", 0) | fields.get("abs", 0)) & ~floats:
            return "only a float operand takes neg or abs"
        if fields.get("omod") and not any("f" in slot.type for slot in slots):
            return "it takes no output modifier"
    return ""


def _scalar_values(halves: list[Inst]) -> int:
    values: set[tuple[int, int]] = set()
    for number, half in enumerate(halves):
        if half.op.effects & VCC_IN:
            values.add((VCC, 0))
        for operand, slot in zip(half.uses, half.op.sources):
            code = operand.code
            if slot.kind == "l" or code == LITERAL:
                values.add((LITERAL, slot.dwords))
            elif slot.is_mask and len(halves) == 2:
                values.add((code, -number))
            elif (code < 128 and code != NULL) or SHARED_BASE <= code < SHARED_BASE + 4 or code == SCC:
                values.add((code, operand.size))
    return len(values)


def shares_bank(first: Inst, second: Inst, banks: int) -> bool:
    """Whether the halves of a dual instruction collide on a source port, if the first two have this many banks."""
    return ports_collide(
        ports(first.op, first.uses, first.defs[0]), ports(second.op, second.uses, second.defs[0]), banks
    )


def ports(op: Opcode, uses: list[Operand], result: Operand) -> list[int]:
    """The code on each source port. A half's sources take them in its row's order, and an accumulator the third."""
    codes = [operand.code for operand in uses[: len(op.sources)]] + [0, 0]
    if op.effects & TIED:
        codes[2] = result.code
    return codes[:3]


def ports_collide(first: list[int], second: list[int], banks: int) -> bool:
    for port in range(3):
        one, other = first[port], second[port]
        if one >= VGPR and other >= VGPR and (one - other) % (banks if port < 2 else 2) == 0:
            return True
    return False
