"""Assembly text to instructions, for inline assembly. It reads what the printer writes, and common older spellings."""

import re
from functools import cache
from typing import Final

from dagisel.errors import AssemblyError, DecodeError, EncodeError
from dagisel.host import NO_FORK
from dagisel.isa.constants import FIRST_FLOAT_CODE, inline_constant
from dagisel.isa.decode import decode
from dagisel.isa.directives import Expander, Line, is_data, read_data, split_words
from dagisel.isa.encode import choose_form, encode
from dagisel.isa.expressions import read_integer
from dagisel.isa.formats import RESULT_HALF, is_half, is_mix
from dagisel.isa.inst import CONSTANT, LITERAL, NO_ADDRESS, NULL, VGPR, Inst, Label, Operand
from dagisel.isa.limits import modifier_fault, operand_fault
from dagisel.isa.shapes import constant_type, returns_nothing, width_of
from dagisel.isa.syntax import immediate_kind
from dagisel.isa.table import ATOMIC, EXPORT, SHORT_ONLY, SMEM, VALU, WMMA, InstructionSet, Opcode, Slot, is_instruction
from dagisel.isa.words import is_modifier, read_constant, read_immediate, read_modifier, read_register

_TARGET: Final = re.compile(r"[A-Za-z_.$][\w.$]*|[0-9]+[bf]")
_SUFFIX: Final = re.compile(r"(.*?)(_e32|_e64)?(_dpp)?")
# Alignment only changes how fast code runs, and the rest describe it to a debugger.
_IGNORED: Final = (".p2align", ".align", ".balign", ".cfi_", ".loc", ".file")


def assemble(isa: InstructionSet, text: str, wave_size: int, file: str = "") -> list[Label]:
    """A run of instructions for the start of the text and for each label in it, numbered from zero.

    Instructions have exactly their row's operands, as decoded ones do. A branch to a label has a `target`.
    """
    expander = Expander()
    try:
        return assemble_lines(isa, expander.expand(text), wave_size)
    except AssemblyError as error:
        number = error.line or expander.number
        if file:
            raise AssemblyError(error.message, file, number) from None
        raise AssemblyError(f"line {number} of the assembly: {error.message}") from None


def assemble_lines(isa: InstructionSet, lines: list[Line], wave_size: int) -> list[Label]:
    blocks = [Label(0)]
    places: dict[str, list[tuple[int, Label]]] = {}  # only a numbered label may have more than one
    branches: list[tuple[int, Inst, str]] = []
    code = b""
    at = 0
    try:
        for at, line in enumerate(lines):
            text = line.text
            if text[-1] == ":" and " " not in text:
                if text[:-1] in places and not text[0].isdigit():
                    raise AssemblyError(f"label {text[:-1]} is defined twice")
                blocks.append(Label(len(blocks)))
                places.setdefault(text[:-1], []).append((at, blocks[-1]))
            elif text[0] != ".":
                inst, target = _read_instruction(text, isa, wave_size)
                blocks[-1].insts.append(inst)
                if target:
                    branches.append((at, inst, target))
            elif (data := read_data(line)) is not None:
                code += data
                if at + 1 == len(lines) or not is_data(lines[at + 1]):
                    blocks[-1].insts += _decode_data(code, isa, wave_size)
                    code = b""
            elif line.head == ".set":
                raise AssemblyError(f"`{line.rest}` sets a symbol to something that is no number")
            elif not text.startswith(_IGNORED):
                raise AssemblyError(f"the directive {line.head} is not supported")
        for at, inst, target in branches:
            inst.target = _find_label(target, at, places)
    except AssemblyError as error:
        raise AssemblyError(error.message, "", lines[at].number) from None
    return blocks


def _find_label(name: str, line: int, places: dict[str, list[tuple[int, Label]]]) -> Label:
    """`1b` and `1f` are the nearest labels `1` backward and forward."""
    if not name[0].isdigit():
        found = [label for _, label in places.get(name, [])]
    elif name[-1] == "f":
        found = [label for at, label in places.get(name[:-1], []) if at > line]
    else:
        found = [label for at, label in reversed(places.get(name[:-1], [])) if at <= line]
    if not found:
        raise AssemblyError(f"there is no label {name}")
    return found[0]


def _split(text: str) -> list[str]:
    """At commas and spaces, except inside brackets and around operators."""
    joined = re.sub(r" ?([:*+/%^]|<<|>>|[<>=!]=) ?| ([-&|<>]|&&|\|\|) ", r"\1\2", " ".join(text.split()))
    return [word.replace(" ", "") for word in split_words(joined) if word]


def _decode_data(code: bytes, isa: InstructionSet, wave_size: int) -> list[Inst]:
    """Data among instructions must be instructions too, so that later passes know what it does."""
    insts, offset = [], 0
    while offset < len(code):
        try:
            inst, size = decode(isa, code, offset, wave_size)
            is_exact = encode(inst, isa) == code[offset : offset + size]
        except (DecodeError, EncodeError):
            is_exact = False
        if not is_exact:
            raise AssemblyError(f"the data at offset {offset} is no known instruction of {isa.chip.name}")
        insts.append(inst)
        offset += size
    return insts


def _read_instruction(line: str, isa: InstructionSet, wave_size: int) -> tuple[Inst, str]:
    """With the name of the label that it branches to, if any."""
    halves = [_Statement(_split(half), isa, wave_size) for half in line.split("::")]
    inst = halves[0].inst
    if [half.inst.op.format == "VOPD" for half in halves] not in ([False], [True, True]):
        raise AssemblyError("a dual instruction is two v_dual_ halves with :: between them")
    if len(halves) == 2:
        if wave_size != 32:
            raise AssemblyError("dual instructions need wave32")
        inst.partner = halves[1].inst
    try:
        form = choose_form(inst, isa)
        if inst.partner is not None:
            choose_form(inst.partner, isa)
    except EncodeError:
        raise AssemblyError(f"no form of {inst.op.mnemonic} takes these operands and modifiers") from None
    try:
        encode(inst, isa)
    except EncodeError as error:
        raise AssemblyError(error.message) from None
    if halves[0].wants_short_form and not form.halves_in_ports:
        raise AssemblyError(f"the 32-bit form of {inst.op.mnemonic} does not take these operands")
    fault = operand_fault(inst, isa) or modifier_fault(inst)
    if fault:
        raise AssemblyError(f"{inst.op.mnemonic} is not valid: {fault}")
    return inst, halves[0].target


@cache
def _by_mnemonic(isa: InstructionSet) -> dict[str, Opcode]:
    return {op.mnemonic: op for op in isa.all()}


def _find_opcode(name: str, isa: InstructionSet) -> Opcode:
    op = isa.get(name) if is_instruction(name) else _by_mnemonic(isa).get(name)
    if op is None:
        with NO_FORK:
            from dagisel.isa.aliases import newer_spelling

        newer = newer_spelling(name)
        op = isa.get(newer) if is_instruction(newer) else None
    if op is None:
        raise AssemblyError(f"{isa.chip.name} has no instruction `{name}`")
    return op


class _Statement:
    """One instruction, or one half of a dual instruction."""

    def __init__(self, words: list[str], isa: InstructionSet, wave_size: int) -> None:
        parts = _SUFFIX.fullmatch(words[0].lower()) if words else None
        if parts is None:
            raise AssemblyError("expected an instruction")
        op = _find_opcode(parts[1], isa)
        self.isa = isa
        self.wave_size = wave_size
        self.target = ""
        self.wants_short_form = parts[2] == "_e32" and op.unit == VALU
        self.fields: dict[str, int] = {}
        self.inst = Inst(op, [], [], self.fields)
        operands = [word for word in words[1:] if not is_modifier(word)]
        for word in filter(is_modifier, words[1:]):
            name, value = read_modifier(word, op)
            if name in self.fields:
                raise AssemblyError(f"`{word}` repeats an earlier modifier")
            self.fields[name] = value
        if parts[2] == "_e64" and op.format in ("VOP1", "VOP2", "VOPC") and not op.effects & SHORT_ONLY:
            self.fields["e64"] = 1
        if parts[3] and "dpp8" not in self.fields and "dpp_ctrl" not in self.fields:
            raise AssemblyError("a DPP instruction needs a control, such as row_shr:1")
        if op.format.startswith("SOP"):
            operands = self._take_immediate(operands)
        elif op.unit == SMEM and op.sources:
            operands = self._take_offset(operands)
        elif op.is_image or op.unit >= EXPORT:
            with NO_FORK:
                from dagisel.isa.graphics import plain_operands

            operands = plain_operands(op, operands, self.fields)
        self._read_operands(operands)

    def _take_immediate(self, words: list[str]) -> list[str]:
        op = self.inst.op
        kind = immediate_kind(op)
        start = len(op.results) + (0 if kind == "hwreg" else len(op.sources))
        stop = start + 1 if kind == "hwreg" else len(words)
        if not kind or (kind == "optional" and not words):
            return words
        if len(words) <= start:
            raise AssemblyError(f"{op.mnemonic} has too few operands")
        if kind == "label" and stop == start + 1 and _TARGET.fullmatch(words[start]):
            self.target = words[start]
        else:
            self.fields["simm16"] = read_immediate(kind, words[start:stop], self.isa)
        return words[:start] + words[stop:]

    def _take_offset(self, words: list[str]) -> list[str]:
        op = self.inst.op
        if "prefetch" in op.name:
            if len(words) != len(op.sources) + 2:
                raise AssemblyError(f"{op.mnemonic} takes {len(op.sources) + 2} operands")
            self.fields["offset"], self.fields["length"] = read_integer(words[-3]), read_integer(words[-1])
            return [*words[:-3], words[-2]]
        if len(words) == 3 and read_register(words[2]) is None and "offset" not in self.fields:
            self.fields["offset"] = read_integer(words.pop())
        return [*words, "null"] if len(words) == 2 else words

    def _read_operands(self, words: list[str]) -> None:
        inst = self.inst
        op = inst.op
        results = () if returns_nothing(op, self.fields) else op.results
        if results and op.effects & ATOMIC and len(op.sources) > 3:  # buffers and images return in their data
            words = words[:1] + words
        slots = results + op.sources
        # The 32-bit forms may leave VCC unsaid.
        if op.format in ("VOP2", "VOPC", "VOPD") and len(words) == sum([not slot.is_mask for slot in slots]):
            said = iter(words)
            words = [("vcc" if self.wave_size == 64 else "vcc_lo") if slot.is_mask else next(said) for slot in slots]
        if len(words) != len(slots):
            raise AssemblyError(f"{op.mnemonic} has too {'few' if len(words) < len(slots) else 'many'} operands")
        for word, slot in zip(words, results):
            result = self._read_register(word, slot, RESULT_HALF)
            if result is None or 128 <= result.code < VGPR:
                raise AssemblyError(f"the result of {op.mnemonic} cannot be `{word}`")
            inst.defs.append(result)
        for index, word in enumerate(words[len(results) :]):
            inst.uses.append(self._read_source(word, index))
        for index, operand in enumerate(inst.defs + inst.uses):
            is_result = index < len(results)
            self._check_width(words[index], operand, is_result, index if is_result else index - len(results))

    def _set_bit(self, field: str, bit: int) -> None:
        self.fields[field] = self.fields.get(field, 0) | 1 << bit

    def _read_register(self, word: str, slot: Slot, op_sel_bit: int) -> Operand | None:
        if word.startswith("v") and word.endswith((".l", ".h")) and is_half(slot):
            if word[-1] == "h":
                self._set_bit("op_sel", op_sel_bit)
            word = word[:-2]
        operand = read_register(word)
        if operand is not None and not (slot.takes_vgpr if operand.code >= VGPR else slot.takes_sgpr):
            raise AssemblyError(f"{self.inst.op.mnemonic} does not take {word} there")
        return operand

    def _read_source(self, word: str, index: int) -> Operand:
        op = self.inst.op
        slot = op.sources[index]
        if word == "off" and slot.type == "addr":
            return NO_ADDRESS
        negated = re.fullmatch(r"neg\((.*)\)|-([^-+~(0-9].*)", word)
        word = word if negated is None else negated[1] or negated[2] or ""
        absolute = re.fullmatch(r"abs\((.*)\)|\|(.*)\|", word)
        word = word if absolute is None else absolute[1] or absolute[2] or ""
        if (negated or absolute) and op.format == "VOP3P" and not is_mix(op):
            raise AssemblyError(f"{op.mnemonic} takes neg_lo and neg_hi, not a modifier on an operand")
        if negated:
            self._set_bit("neg", index)
        if absolute:
            self._set_bit("neg_hi" if is_mix(op) else "abs", index)
        return self._read_register(word, slot, index) or self._read_constant(word, index)

    def _read_constant(self, word: str, index: int) -> Operand:
        op = self.inst.op
        slot, type = op.sources[index], constant_type(op, index)
        operand = read_constant(word, type, slot.kind == "l")
        if op.name == "v_pk_fmac_f16":
            operand = _doubled_constant(operand)
        is_accumulator = op.effects & WMMA and index == 2
        is_buffer_offset = op.format.endswith("BUF") and index == len(op.sources) - 1
        if not (slot.takes_constant or is_accumulator or is_buffer_offset):
            raise AssemblyError(f"{op.mnemonic} does not take a constant there")
        return operand

    def _check_width(self, word: str, operand: Operand, is_result: bool, index: int) -> None:
        inst = self.inst
        op = inst.op
        is_indexed = self.fields.get("offen") or self.fields.get("idxen")
        if operand is NO_ADDRESS:
            if op.sources[index].takes_vgpr and (op.format == "GLOBAL" or is_indexed):
                raise AssemblyError(f"{op.mnemonic} needs a VGPR address")
            return
        if not is_result and op.format.endswith("BUF") and op.sources[index].type == "addr" and not is_indexed:
            raise AssemblyError(f"{word} needs offen or idxen")
        width = width_of(inst, is_result, index, self.isa, self.wave_size)
        if operand.code == NULL or (operand.bank != CONSTANT and 128 <= operand.code < VGPR):
            operand.size = width
        elif operand.bank != CONSTANT and operand.size != width:
            raise AssemblyError(f"{op.mnemonic} takes {width} register{'s' * (width > 1)} in place of {word}")


def _doubled_constant(operand: Operand) -> Operand:
    """For the one instruction in which a float code stands for both halves."""
    for code in range(FIRST_FLOAT_CODE, FIRST_FLOAT_CODE + 9):
        inline = inline_constant(code, "pf16")
        if inline is not None and operand.value == inline.value * 0x10001:
            return inline
    return operand if operand.code < FIRST_FLOAT_CODE else Operand(CONSTANT, LITERAL, 1, operand.value)
