"""What a row leaves open about its operands, because the wave size or the instruction's fields decide it."""

from dagisel.host import NO_FORK
from dagisel.isa.inst import OFF, Inst
from dagisel.isa.table import ATOMIC, TRANSPOSES, VMEM, WMMA, InstructionSet, Opcode


def returns_nothing(op: Opcode, fields: dict[str, int]) -> bool:
    """Whether this is an atomic that goes without its row's result."""
    return op.unit == VMEM and op.effects & ATOMIC != 0 and not (fields.get("glc") or fields.get("th", 0) & 1)


def constant_type(op: Opcode, source: int) -> str:
    """The type that gives an inline constant its bits. A matrix takes that of its elements."""
    if op.effects & WMMA:
        return op.name.split("_")[2].replace("i", "b")
    return op.sources[source].type


def width_of(inst: Inst, is_result: bool, index: int, isa: InstructionSet, wave_size: int) -> int:
    """How many registers an operand takes. An address that is off takes none, and is not asked about."""
    op = inst.op
    slot = (op.results if is_result else op.sources)[index]
    if slot.is_mask:
        return wave_size // 32
    if op.is_image and not slot.dwords:
        return _image_width(inst, slot.type == "data", index)
    if slot.type == "addr":
        if op.format == "GLOBAL":
            return 2 if slot.takes_sgpr or inst.uses[len(op.sources) - 1].code == OFF else 1
        return max(1, inst.fields.get("offen", 0) + inst.fields.get("idxen", 0))
    if wave_size == 64 and op.effects & (WMMA | TRANSPOSES):
        repeated_in_each_half = isa.chip.generation == 11 and not is_result and index < 2
        return slot.dwords if repeated_in_each_half else max(1, slot.dwords // 2)
    return slot.dwords + (inst.fields.get("tfe", 0) if is_result else 0)


def _image_width(inst: Inst, is_data: bool, index: int) -> int:
    """Zero for an address that has to be off."""
    with NO_FORK:
        from dagisel.isa import images

    if is_data:
        return images.data_dwords(inst.op, inst.fields)
    first = images.first_address(inst.op)
    widths = images.address_widths(inst.op, inst.fields, inst.uses[first + 1].code == OFF)
    return widths[index - first] if index - first < len(widths) else 0
