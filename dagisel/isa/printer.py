"""Instructions to text, which llvm-mc assembles to the bytes that our encoder gives."""

from functools import cache
from typing import Final

from dagisel.host import NO_FORK
from dagisel.isa import syntax
from dagisel.isa.constants import FIRST_FLOAT_CODE, INLINE_FLOATS, inline_constant
from dagisel.isa.counters import DEPCTR, DEPCTR_NO_WAIT, WAITCNT, pack_waitcnt
from dagisel.isa.encode import choose_form
from dagisel.isa.formats import RESULT_HALF, Form, is_half, is_mix
from dagisel.isa.inst import LITERAL, NULL, OFF, TTMP, VCC, VGPR, Address, Inst, Operand
from dagisel.isa.shapes import constant_type
from dagisel.isa.table import EXPORT, SHORT_ONLY, SMEM, VALU, InstructionSet, Opcode

_SHORT_FORMATS: Final = ("VOP1", "VOP2", "VOPC")
_FLAGS: Final = ("glc", "slc", "dlc", "tfe")


def format_inst(inst: Inst, isa: InstructionSet, reference: str = "") -> str:
    """One line of assembly. `reference` is the text for a branch's target or for the literal, if it has a name."""
    op = inst.op
    if op.unit == VALU:
        text = _format_valu(inst, isa, reference)
        return text if inst.partner is None else f"{text} :: {_format_valu(inst.partner, isa, reference)}"
    results = [register_name(operand.code, operand.size) for operand in inst.defs[: len(op.results)]]
    sources = [format_source(inst, index, reference) for index in range(len(op.sources))]
    if op.format.startswith("SOP"):
        return _line(op.mnemonic, _with_immediate(inst, isa, results, sources, reference), [])
    if op.unit == SMEM:
        return _format_scalar_memory(inst, results + sources)
    if op.is_image or op.unit >= EXPORT:
        with NO_FORK:
            from dagisel.isa.graphics import spell

        return spell(inst, isa, results + sources, [word for word in _cache_modifiers(inst) if word != "tfe"])
    # A buffer atomic returns its result in its data registers, and names them once.
    operands = sources if len(sources) == 4 else results + sources
    return _line(op.mnemonic, operands, _memory_modifiers(inst))


def _line(mnemonic: str, operands: list[str], modifiers: list[str]) -> str:
    return " ".join([mnemonic, ", ".join(operands), *modifiers] if operands else [mnemonic, *modifiers])


@cache
def register_name(code: int, size: int = 1) -> str:
    if size == 2 and code in syntax.REGISTER_PAIRS:
        return syntax.REGISTER_PAIRS[code]
    if code >= VGPR:
        prefix, first = "v", code - VGPR
    elif code < VCC:
        prefix, first = "s", code
    elif TTMP <= code < NULL:
        prefix, first = "ttmp", code - TTMP
    else:
        return syntax.SPECIAL_REGISTERS.get(code, f"reserved_{code}")
    return f"{prefix}{first}" if size == 1 else f"{prefix}[{first}:{first + size - 1}]"


def format_source(inst: Inst, index: int, reference: str) -> str:
    operand = inst.uses[index]
    code = operand.code
    if code == OFF:
        return "off"
    if code < 128 or code >= VGPR:
        return register_name(code, operand.size)
    if inst.op.sources[index].kind == "l":
        return hex(operand.value & 0xFFFFFFFF)
    if code <= 208:
        return str(code - 128 if code <= 192 else 192 - code)
    type = constant_type(inst.op, index)
    if code == LITERAL:
        return reference or _format_literal(operand, type)
    if not FIRST_FLOAT_CODE <= code < FIRST_FLOAT_CODE + len(syntax.FLOATS):
        return register_name(code)
    if inst.op.name == "v_pk_fmac_f16":  # here alone, a float code stands for both halves
        return hex(INLINE_FLOATS[type][code - FIRST_FLOAT_CODE] * 0x10001)
    if code == FIRST_FLOAT_CODE + 8 and type.endswith("64"):
        return syntax.INVERSE_TWO_PI_F64
    return syntax.FLOATS[code - FIRST_FLOAT_CODE]


def _format_literal(operand: Operand, type: str) -> str:
    if isinstance(operand, Address):
        target = operand.target
        name = target if isinstance(target, str) else f".LBB_{target.index}"
        return f"{name}@{'gotpcrel32' if operand.got else 'rel32'}@{'hi' if operand.high else 'lo'}"
    value = operand.value & 0xFFFFFFFF
    is_negative_half = value >= 0xFFFF8000 and type in ("b16", "f16", "bf16")
    text = str(value - (1 << 32)) if is_negative_half else hex(value)
    return f"lit({text})" if value in _inline_values(type) else text


@cache
def _inline_values(type: str) -> frozenset[int]:
    """The numbers that an assembler turns into inline constants unless told not to."""
    values = [operand.value for code in range(128, LITERAL) if (operand := inline_constant(code, type))]
    return frozenset(values + [value >> 32 for value in values if type == "f64"])


def _format_valu(inst: Inst, isa: InstructionSet, reference: str) -> str:
    op, fields = inst.op, inst.fields
    form = choose_form(inst, isa) if op.format in _SHORT_FORMATS else None
    op_sel = fields.get("op_sel", 0)
    names_halves = "true16" in isa.chip.features
    if op_sel and (syntax.needs_true16(op) or (form is not None and form.halves_in_ports)):
        names_halves = True  # the only spelling there is; llvm-mc reads it with +real-true16
    operands = []
    for index, slot in enumerate(op.results):
        text = register_name(inst.defs[index].code, inst.defs[index].size)
        if names_halves and slot.takes_vgpr and is_half(slot):
            text += ".h" if op_sel >> RESULT_HALF else ".l"
        operands.append(text)
    neg, abs = fields.get("neg", 0), fields.get("abs", 0)
    if op.format == "VOP3P":
        neg, abs = (neg, fields.get("neg_hi", 0)) if is_mix(op) else (0, 0)
    for index, slot in enumerate(op.sources):
        if slot.is_mask and op.format == "VOPD":
            continue
        code = inst.uses[index].code
        text = format_source(inst, index, reference)
        if names_halves and code >= VGPR and is_half(slot):
            text += ".h" if op_sel >> index & 1 else ".l"
        if abs >> index & 1:
            text = f"|{text}|"
        if neg >> index & 1:
            text = f"neg({text})" if 128 <= code < VGPR and text[0] != "|" else f"-{text}"
        operands.append(text)
    # The list is needed only for a bit that no .h has said.
    lists_op_sel = op_sel != 0 and op_sel.bit_count() > sum([".h" in text for text in operands])
    return _line(op.mnemonic + _suffix(inst, form), operands, _valu_modifiers(inst, lists_op_sel) if fields else [])


def _suffix(inst: Inst, form: Form | None) -> str:
    is_long = inst.op.format == "VOP3" if form is None else not form.halves_in_ports
    if "dpp_ctrl" in inst.fields or "dpp8" in inst.fields:
        return "_e64_dpp" if is_long or form is None else "" if inst.op.format == "VOPC" else "_dpp"
    if form is None or inst.op.effects & SHORT_ONLY:
        return ""
    return "_e64" if is_long else "_e32" if inst.op.sources else ""


def _bit_list(name: str, value: int, bits: tuple[int, ...]) -> str:
    return f"{name}:[{','.join([str(value >> bit & 1) for bit in bits])}]"


def _valu_modifiers(inst: Inst, lists_op_sel: bool) -> list[str]:
    op, fields = inst.op, inst.fields
    words = []
    op_sel = fields.get("op_sel", 0)
    if lists_op_sel:
        name, bits = syntax.op_sel_spelling(op)
        number = sum([(op_sel >> bit & 1) << place for place, bit in enumerate(bits)])
        words.append(_bit_list(name, op_sel, bits) if name == "op_sel" else f"{name}:{number}")
    if op.format == "VOP3P":
        words += _packed_modifiers(op, fields)
    if fields.get("clamp"):
        words.append("clamp")
    if fields.get("omod"):
        words.append(syntax.OUTPUT_MODIFIERS[fields["omod"]])
    if "dpp8" in fields:
        words.append(f"dpp8:[{','.join([str(fields['dpp8'] >> 3 * lane & 7) for lane in range(8)])}]")
    elif "dpp_ctrl" in fields:
        words.append(_format_dpp_control(fields["dpp_ctrl"]))
        words += [f"{name}:{fields.get(name, 15):#x}" for name in ("row_mask", "bank_mask")]
    return words + [f"{name}:{fields[name]:d}" for name in ("bound_ctrl", "fi", "wait_exp") if fields.get(name)]


def _packed_modifiers(op: Opcode, fields: dict[str, int]) -> list[str]:
    sources = tuple(range(len(op.sources)))
    every = (1 << len(sources)) - 1
    neutral = 0 if is_mix(op) else every
    words = []
    if fields.get("op_sel_hi", neutral) & every != neutral:
        words.append(_bit_list("op_sel_hi", fields["op_sel_hi"], sources))
    for field, name in () if is_mix(op) else (("neg", "neg_lo"), ("neg_hi", "neg_hi")):
        if fields.get(field):
            words.append(_bit_list(name, fields[field], sources))
    return words


def _format_dpp_control(control: int) -> str:
    if control < 0x100:
        return f"quad_perm:[{','.join([str(control >> 2 * lane & 3) for lane in range(4)])}]"
    for name, first, lowest, highest in syntax.DPP_ROWS:
        if lowest <= control - first <= highest:
            return f"{name}:{control - first}"
    return syntax.DPP_MIRRORS.get(control, f"dpp_ctrl:{control:#x}")


def _format_scalar_memory(inst: Inst, operands: list[str]) -> str:
    op = inst.op
    offset = inst.fields.get("offset", 0)
    if "prefetch" in op.name:
        return _line(op.mnemonic, [*operands[:-1], hex(offset), operands[-1], str(inst.fields.get("length", 0))], [])
    words = _cache_modifiers(inst)
    if operands and operands[-1] == "null":
        operands[-1] = hex(offset)
    elif offset:
        words.insert(0, f"offset:{offset:#x}")
    return _line(op.mnemonic, operands, words)


def _memory_modifiers(inst: Inst) -> list[str]:
    fields = inst.fields
    if not fields:
        return []
    words = [f"format:{fields['format']}"] if fields.get("format", 1) != 1 else []
    words += [name for name in ("idxen", "offen") if fields.get(name)]
    words += [f"{name}:{fields[name]}" for name in ("offset", "offset0", "offset1") if fields.get(name)]
    return words + _cache_modifiers(inst)


def _cache_modifiers(inst: Inst) -> list[str]:
    fields = inst.fields
    th, scope = fields.get("th", 0), fields.get("scope", 0)
    words = [f"th:{syntax.hint_name(inst.op, th, scope)}"] if th else []
    if scope:
        words.append(f"scope:{syntax.SCOPES[scope]}")
    return words + [name for name in _FLAGS if fields.get(name)]


def _with_immediate(
    inst: Inst, isa: InstructionSet, results: list[str], sources: list[str], reference: str
) -> list[str]:
    kind = syntax.immediate_kind(inst.op)
    value = inst.fields.get("simm16", 0) & 0xFFFF
    if not kind or (kind == "optional" and not value):
        return results + sources
    if kind == "hwreg":
        return [*results, format_immediate(kind, value, isa), *sources]
    if kind == "label" and (reference or inst.target is not None):
        return [*results, reference if reference or inst.target is None else f".LBB_{inst.target.index}"]
    return [*results, *sources, format_immediate(kind, value, isa)]


def _format_hardware_register(value: int, isa: InstructionSet) -> str:
    name = syntax.HARDWARE_REGISTERS[isa.chip.generation].get(value & 63)
    text = f"HW_REG_{name}" if name else str(value & 63)
    offset, size = value >> 6 & 31, (value >> 11) + 1
    return f"hwreg({text})" if (offset, size) == (0, 32) else f"hwreg({text}, {offset}, {size})"


def format_immediate(kind: str, value: int, isa: InstructionSet) -> str:
    if kind == "hwreg":
        return _format_hardware_register(value, isa)
    if kind == "waitcnt" and not value & ~pack_waitcnt():
        return _format_counts(value, WAITCNT, "")
    if kind == "depctr" and not value & ~DEPCTR_NO_WAIT:
        return _format_counts(value, DEPCTR, "depctr_")
    if kind == "message" and value in syntax.MESSAGES:
        return f"sendmsg({syntax.MESSAGES[value]})"
    if kind == "delay" and 0 < value < 1 << 11:
        parts = [(name, value >> shift & mask, names) for name, (shift, mask, names) in syntax.DELAY_FIELDS.items()]
        if all(number < len(names) for _, number, names in parts):
            return " | ".join([f"{name}({names[number]})" for name, number, names in parts if number])
    if kind in ("label", "signed"):
        return str(value - (value & 0x8000) * 2)
    return hex(value)


def _format_counts(value: int, layout: dict[str, tuple[int, int]], prefix: str) -> str:
    counts = [(name, value >> shift & largest, largest) for name, (shift, largest) in layout.items()]
    waits = [entry for entry in counts if entry[1] != entry[2]] or counts
    return " ".join([f"{prefix}{name}({count})" for name, count, _ in waits])
