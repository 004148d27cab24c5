"""Bytes to instructions."""

from functools import cache

from dagisel.errors import DecodeError
from dagisel.isa.constants import inline_constant
from dagisel.isa.formats import (
    DPP_BY_SOURCE_CODE,
    RESULT_HALF,
    Form,
    Layout,
    Port,
    form_of,
    layout_named,
    layouts_of,
)
from dagisel.isa.inst import CONSTANT, LITERAL, NO_ADDRESS, NULL, OFF, VGPR, Inst, Operand, register
from dagisel.isa.shapes import constant_type, returns_nothing, width_of
from dagisel.isa.table import VALU, InstructionSet, Opcode


def decode(isa: InstructionSet, code: bytes, offset: int, wave_size: int) -> tuple[Inst, int]:
    """The instruction at `offset`, and its size in bytes. It has exactly the operands that its row lists."""
    first = _read(code, offset, 0, 4)
    op, layout = _identify(_index(isa, False), first, isa, offset)
    dpp = ""
    if op.unit == VALU and op.sources and op.format not in ("VOPD", "VINTERP"):
        dpp = DPP_BY_SOURCE_CODE.get(layout.fields["src0"].get(_read(code, offset, 0, layout.size)), "")
    form = form_of(op, layout, dpp)
    bits = _read(code, offset, 0, form.size)
    inst = _decode_form(op, form, bits, isa, wave_size)
    operands = inst.uses
    if op.format == "VOPD":
        op, layout = _identify(_index(isa, True), first, isa, offset)
        partner = inst.partner = _decode_form(op, form_of(op, layout, ""), bits, isa, wave_size)
        partner.defs[0].code |= ~inst.defs[0].code & 1
        operands = operands + partner.uses
    size = form.size
    for operand in operands:
        if operand.code == LITERAL:
            operand.value = _read(code, offset, form.size, 4)
            size = form.size + 4
    return inst, size


def _read(code: bytes, offset: int, start: int, size: int) -> int:
    if offset < 0 or offset + start + size > len(code):
        raise DecodeError(f"the code ends inside the instruction at offset {offset:#x}")
    return int.from_bytes(code[offset + start : offset + start + size], "little")


@cache
def _index(isa: InstructionSet, second_halves: bool) -> dict[int, dict[int, tuple[Opcode, Layout]]]:
    """Instructions by the mask, then the value, of their identifying bits."""
    generation = isa.chip.generation
    index: dict[int, dict[int, tuple[Opcode, Layout]]] = {}
    for op in isa.all():
        if second_halves and op.format != "VOPD":
            continue
        for layout in [layout_named(generation, "VOPD_Y")] if second_halves else layouts_of(op, generation):
            if not op.number or op.number <= layout.fields["op"].mask:
                mask, value = layout.identify(op)
                index.setdefault(mask, {})[value] = op, layout
    return index


def _identify(
    index: dict[int, dict[int, tuple[Opcode, Layout]]], first: int, isa: InstructionSet, offset: int
) -> tuple[Opcode, Layout]:
    for mask, by_value in index.items():
        found = by_value.get(first & mask)
        if found is not None:
            return found
    raise DecodeError(f"{first:#010x} at offset {offset:#x} starts no known instruction of {isa.chip.name}")


def _decode_form(op: Opcode, form: Form, bits: int, isa: InstructionSet, wave_size: int) -> Inst:
    fields = _decode_fields(form, bits)
    if op.format == "MUBUF":
        fields.pop("format", None)
    halves = fields.get("op_sel", 0) if form.halves_in_ports else 0
    inst = Inst(op, [], [], fields)
    for index, port in enumerate(form.sources):
        operand_code = _code(port, bits, halves >> index & 1)
        if port.bits[operand_code] < 0:
            raise DecodeError(f"{op.mnemonic} has a source that its slot cannot hold")
        if 128 <= operand_code < VGPR:
            type = constant_type(op, index)
            inline = inline_constant(operand_code, type)
            inst.uses.append(
                inline or (Operand(CONSTANT, LITERAL) if operand_code == LITERAL else register(operand_code))
            )
        elif op.sources[index].type == "addr" and _is_off(form, bits, index, operand_code, fields):
            inst.uses.append(NO_ADDRESS)
        else:
            inst.uses.append(register(operand_code))
    if not returns_nothing(op, fields):
        inst.defs = [register(_code(port, bits, halves >> RESULT_HALF)) for port in form.results]
        if any(port.bits[result.code] < 0 for port, result in zip(form.results, inst.defs, strict=True)):
            raise DecodeError(f"{op.mnemonic} has a result that its slot cannot hold")
    for operands, slots in ((inst.defs, op.results), (inst.uses, op.sources)):
        for index, operand in enumerate(operands):
            if operand is not NO_ADDRESS:
                operand.size = width_of(inst, slots is op.results, index, isa, wave_size)
                if not operand.size:
                    operands[index] = NO_ADDRESS
    return inst


def _code(port: Port, bits: int, high_half: int) -> int:
    return port.code(bits) - 128 * high_half


def _decode_fields(form: Form, bits: int) -> dict[str, int]:
    """Those that are set, and those that a reader would otherwise need a default for."""
    fields = {}
    for name, field in form.fields.items():
        value = field.get(bits ^ form.base) ^ field.neutral
        if name == "op_sel" and form.halves_in_ports and form.sources[0].code(bits) < VGPR:
            value &= ~1  # the bit is part of a scalar's or a constant's code
        if name == "e64":
            value = 1
        if value or field.neutral or name in ("simm16", form.dpp):
            fields[name] = value
    return fields


def _is_off(form: Form, bits: int, index: int, code: int, fields: dict[str, int]) -> bool:
    if code < VGPR:
        return code in (NULL, OFF)
    if "enable" in form.layout.fields:
        return not form.layout.fields["enable"].get(bits) >> index & 1
    if "offen" in form.fields:
        return "offen" not in fields and "idxen" not in fields
    has_vaddr = form.layout.fields.get("has_vaddr")
    return has_vaddr is not None and not has_vaddr.get(bits)
