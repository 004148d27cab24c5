"""Instructions to bytes.

Each operand's bits come from a list indexed by its code (formats.Port), in which an operand that the form cannot hold
is negative. So one pass both encodes the shortest form and finds out that a longer one is needed.
"""

from typing import Final

from dagisel.errors import EncodeError
from dagisel.isa.formats import HAS_LITERAL, MISFIT, Form, form_of, layout_named, layouts_of
from dagisel.isa.inst import LITERAL, VGPR, Inst
from dagisel.isa.table import VALU, InstructionSet, Opcode

_FORMS_WITHOUT_DPP: Final[dict[Opcode, list[Form]]] = {}


def encode(inst: Inst, isa: InstructionSet) -> bytes:
    """The shortest encoding. A branch's `target` and an Address's distance are left for the caller to fill in."""
    forms = _FORMS_WITHOUT_DPP.get(inst.op)
    if forms is None or (inst.fields and inst.op.unit == VALU):
        forms = _candidates(inst, isa)
    for form in forms:
        bits = _pack(inst, form)
        if bits >= 0:
            if inst.partner is not None:
                bits |= _pack_partner(inst, inst.partner, isa)
            if bits < HAS_LITERAL:
                return bits.to_bytes(form.size, "little")
            return (bits - HAS_LITERAL | _literal(inst) << 8 * form.size).to_bytes(form.size + 4, "little")
    raise _misfit(inst)


def choose_form(inst: Inst, isa: InstructionSet) -> Form:
    """The form that `encode` uses."""
    for form in _candidates(inst, isa):
        if _pack(inst, form) >= 0:
            return form
    raise _misfit(inst)


def _candidates(inst: Inst, isa: InstructionSet) -> list[Form]:
    op = inst.op
    dpp = "dpp_ctrl" if "dpp_ctrl" in inst.fields else "dpp8" if "dpp8" in inst.fields else ""
    if not dpp and op in _FORMS_WITHOUT_DPP:
        return _FORMS_WITHOUT_DPP[op]
    if dpp and (op.unit != VALU or op.format in ("VOPD", "VINTERP") or not op.sources):
        return []
    forms = [form_of(op, layout, dpp) for layout in layouts_of(op, isa.chip.generation)]
    if not dpp:
        _FORMS_WITHOUT_DPP[op] = forms
    return forms


def _pack(inst: Inst, form: Form) -> int:
    """The instruction in this form, or a negative number if it does not fit."""
    # Unrolled, since a loop would cost more than its body. The base comes last, while the number is still small.
    uses = inst.uses
    sources = form.source_bits
    count = len(sources)
    if count == 2:
        bits = sources[0][uses[0].code] | sources[1][uses[1].code]
    elif count == 1:
        bits = sources[0][uses[0].code]
    elif count:
        bits = sources[0][uses[0].code] | sources[1][uses[1].code] | sources[2][uses[2].code]
        for index in range(3, count):
            bits |= sources[index][uses[index].code]
    else:
        bits = 0
    results = form.result_bits
    if results and inst.defs:
        bits |= results[0][inst.defs[0].code]
        if len(results) == 2:
            bits |= results[1][inst.defs[1].code]
    bits |= form.base
    if not inst.fields:
        return bits
    for name, value in inst.fields.items():
        field = form.fields.get(name)
        if field is None:
            if value:
                return MISFIT
        elif not field.lowest <= value <= field.highest:
            return MISFIT
        elif field.flips:
            if name == "op_sel" and not _halves_fit(inst, field.flips, value):
                return MISFIT
            bits ^= field.put(value ^ field.neutral)
        else:
            bits ^= ((value ^ field.neutral) & field.mask) << field.shift
    return bits


def _halves_fit(inst: Inst, flips: tuple[int, ...], op_sel: int) -> bool:
    """A 32-bit form can name the high half only of a 16-bit VGPR operand."""
    if op_sel & 1 and inst.uses[0].code < VGPR:
        return False
    return all(flip or not op_sel >> bit & 1 for bit, flip in enumerate(flips))


def _pack_partner(inst: Inst, partner: Inst, isa: InstructionSet) -> int:
    layout = layout_named(isa.chip.generation, "VOPD_Y")
    bits = _pack(partner, form_of(partner.op, layout, "")) if partner.op.format == "VOPD" else MISFIT
    if bits < 0:
        raise _misfit(partner)
    if inst.op.format != "VOPD" or inst.op.number > layout_named(isa.chip.generation, "VOPD").fields["op"].mask:
        raise EncodeError(f"{inst.op.mnemonic} cannot be the first half of a dual instruction")
    if not (inst.defs[0].code ^ partner.defs[0].code) & 1:
        raise EncodeError("a dual instruction needs one even and one odd destination")
    return bits


def _literal(inst: Inst) -> int:
    value = -1
    half: Inst | None = inst
    while half is not None:
        for index, slot in enumerate(half.op.sources):
            operand = half.uses[index]
            if operand.code == LITERAL or slot.kind == "l":
                if value >= 0 and value != operand.value & 0xFFFFFFFF:
                    raise EncodeError(f"{inst.op.mnemonic} has two different literals")
                value = operand.value & 0xFFFFFFFF
        half = half.partner
    return value


def _misfit(inst: Inst) -> EncodeError:
    codes = [operand.code for operand in inst.defs + inst.uses]
    return EncodeError(f"no form of {inst.op.mnemonic} holds the operand codes {codes} and the fields {inst.fields}")
