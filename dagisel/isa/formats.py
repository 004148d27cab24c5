"""Where each format keeps its fields, from targets/formats.txt. The encoder and the decoder both read this.

A *layout* is a format's bit positions. A *form* is one instruction in one layout: v_add_f32 has a 32-bit form, a VOP3
form, and each of those with DPP16 or DPP8.
"""

from functools import cache
from typing import Final

from dagisel.errors import DagiselError
from dagisel.isa.inst import EXEC, LITERAL, NULL, OFF, VCC, VGPR
from dagisel.isa.table import BVH, EXEC_OUT, SHORT_ONLY, Opcode, Slot
from dagisel.tables import expand_groups, read_table

_TABLE: Final = "targets/formats.txt"
# The dword that DPP adds. The instruction's own src0 field then holds one of the codes below.
_DPP: Final = {
    "dpp_ctrl": "src0=7:0 dpp_ctrl=16:8 row_mask=31:28 bank_mask=27:24 bound_ctrl=19 fi=18",
    "dpp8": "src0=7:0 dpp8=31:8",
}
_SHORT_DPP16: Final = "neg=20,22 abs=21,23"
_DPP16_CODE: Final = 250
_DPP8_CODE: Final = 233
_DPP8_FI_CODE: Final = 234
DPP_BY_SOURCE_CODE: Final = {_DPP16_CODE: "dpp_ctrl", _DPP8_CODE: "dpp8", _DPP8_FI_CODE: "dpp8"}

_VOP3_OPCODE_BASE: Final = {"VOPC": 0x000, "VOP2": 0x100, "VOP1": 0x180}
_NEUTRAL: Final = {"op_sel_hi": 7, "row_mask": 15, "bank_mask": 15, "format": 1}
_NOT_FIELDS: Final = frozenset(
    ("op", "dst", "sdst", "src0", "src1", "src2", "vaddr", "data", "saddr", "descriptor", "soffset", "has_vaddr")
    + ("src3", "enable", "sampler", "vaddr1", "vaddr2", "vaddr3", "vaddr4")
)
_IMAGE_PLACES: Final = ("data", "vaddr", "vaddr1", "vaddr2", "vaddr3", "vaddr4", "descriptor", "sampler")
_RAY_FIELDS: Final = {"dmask": 15, "unorm": 1, "r128": 1}  # which text does not spell
RESULT_HALF: Final = 3  # the op_sel bit of the result

# Entries of Port.bits. Or-ing them together leaves a negative number if any operand does not fit.
MISFIT: Final = -1
HAS_LITERAL: Final = 1 << 96


class Field:
    """Some bits of an instruction. They are set by flipping those of the form's neutral encoding."""

    __slots__ = ("flips", "highest", "lowest", "mask", "neutral", "shift")

    def __init__(self, shift: int, width: int, signed: bool = False, flips: tuple[int, ...] = ()) -> None:
        self.shift = shift
        self.mask = (1 << width) - 1
        self.lowest = -(1 << width - 1) if signed else 0
        self.highest = self.mask >> 1 if signed else self.mask
        self.flips = flips  # for a scattered field, what each bit of the value flips
        self.neutral = 0

    def put(self, value: int) -> int:
        if self.flips:
            return sum([flip for bit, flip in enumerate(self.flips) if value >> bit & 1])
        return (value & self.mask) << self.shift

    def get(self, bits: int) -> int:
        if self.flips:
            return sum([1 << bit for bit, flip in enumerate(self.flips) if bits & flip])
        value = bits >> self.shift & self.mask
        return value - self.mask - 1 if value > self.highest else value


def _scattered(*flips: int) -> Field:
    return Field(0, len(flips), flips=flips)


def _parse_fields(text: str, shift: int = 0) -> dict[str, Field]:
    fields = {}
    for entry in text.split():
        name, _, place = entry.partition("=")
        if "," in place:
            fields[name] = _scattered(*[1 << int(bit) + shift for bit in place.split(",")])
        else:
            high, _, low = place.rstrip("s").partition(":")
            fields[name] = Field(int(low or high) + shift, int(high) - int(low or high) + 1, place[-1] == "s")
    return fields


class Layout:
    __slots__ = ("fields", "identity", "identity_mask", "name", "size")

    def __init__(self, name: str, text: str) -> None:
        size, pattern, fields = text.split(" ", 2)
        self.name = name
        self.size = int(size)
        self.fields = _parse_fields(fields)
        self.identity = int(pattern.replace(".", "0"), 2) << 32 - len(pattern)
        self.identity_mask = int(pattern.replace("0", "1").replace(".", "0"), 2) << 32 - len(pattern)

    def identify(self, op: Opcode) -> tuple[int, int]:
        """Which bits of the first dword tell that it is this instruction, and their values."""
        field = self.fields.get("op")
        if field is None:
            return self.identity_mask, self.identity
        number = op.number if self.size == 4 else op.number + _VOP3_OPCODE_BASE.get(op.format, 0)
        return self.identity_mask | field.put(field.mask), self.identity | field.put(number)


@cache
def _rows() -> dict[str, list[str]]:
    return read_table(_TABLE, 2)


@cache
def layout_named(generation: int, name: str) -> Layout:
    rows = _rows()
    row = rows.get(f"gfx{generation}.{name}") or rows.get(name)
    if row is None:
        raise DagiselError(f"there is no row for gfx{generation}.{name}", _TABLE)
    return Layout(name, " ".join(expand_groups(_TABLE, rows, row[0], row[1])))


@cache
def offset_limit(generation: int, format: str) -> int:
    """The least offset that is too large for a memory instruction of this format."""
    return layout_named(generation, format).fields["offset"].highest + 1


def layouts_of(op: Opcode, generation: int) -> list[Layout]:
    """The layouts that an instruction has, shortest first."""
    names = [] if op.format == "VOP3" else [op.format]
    if op.format == "VOP3" or (op.format in _VOP3_OPCODE_BASE and not op.effects & SHORT_ONLY):
        names.append("VOP3SD" if len(op.results) == 2 else "VOP3")
    elif op.format == "MIMG":
        names.append("NSA")
    return [layout_named(generation, name) for name in names]


def is_half(slot: Slot) -> bool:
    return slot.type in ("b16", "f16", "bf16")


def is_mix(op: Opcode) -> bool:
    """Whether op_sel_hi chooses between f32 and f16 sources, and neg_hi takes their absolute value."""
    return op.name.startswith("v_fma_mix")


class Port:
    """Where an operand goes. `bits`, indexed by operand code, is all that the encoder needs."""

    __slots__ = ("bits", "first_code", "mask", "scale", "shift")

    def __init__(self, shift: int, mask: int, first_code: int, scale: int = 0) -> None:
        self.shift = shift
        self.mask = mask
        self.first_code = first_code
        self.scale = scale  # how many low bits of the code the field leaves out
        self.bits = [MISFIT] * (2 * VGPR + 2)  # the last two are for the negative codes

    def allow(self, start: int, stop: int, flag: int = 0) -> None:
        first = (start - self.first_code >> self.scale << self.shift) + flag
        step = 1 << self.shift
        count = stop - start >> self.scale
        self.bits[start : stop : 1 << self.scale] = range(first, first + count * step, step)

    def code(self, bits: int) -> int:
        return self.first_code + ((bits >> self.shift & self.mask) << self.scale)


@cache
def _implied_port(code: int) -> Port:
    """For the VCC of a 32-bit form, an operand that is always a literal, or an address that is always off."""
    port = Port(0, 0, code)
    if code == LITERAL:
        port.bits[128:VGPR] = [HAS_LITERAL] * 128
    else:
        port.bits[code] = 0
    return port


@cache
def _port(shift: int, mask: int, kind: str, vgprs: int, literal: bool, absent: int, present: int) -> Port:
    """`absent` is what an address that is off encodes as, and `present` is a flag that any other one sets."""
    width = mask.bit_length()
    if kind in "vx" and width < 9:
        port = Port(shift, mask, VGPR, 8 - width)
    else:
        port = Port(shift, mask, 0, max(0, 7 - width))
        if kind != "v":
            port.allow(0, 128)
        if width > 7:
            port.allow(128, LITERAL)
        if literal:
            port.allow(LITERAL, VGPR, HAS_LITERAL)
    if kind in "vx":
        port.allow(VGPR, VGPR + vgprs, present)
        if port.scale:  # the second half of a dual instruction: the first half implies the low bit
            port.bits[VGPR + 1 : 2 * VGPR : 2] = port.bits[VGPR : 2 * VGPR : 2]
    port.bits[OFF] = absent
    return port


def _source_places(op: Opcode) -> list[str]:
    """The layout's name for each source; empty for one that has no field."""
    if op.format in ("SMEM", "MUBUF", "MTBUF"):
        return ["data", "vaddr", "descriptor", "soffset"][4 - len(op.sources) :]
    if op.format == "FLAT":
        return ["vaddr", "data"][: len(op.sources)]
    if op.format in ("GLOBAL", "SCRATCH"):
        return [slot.kind + "addr" if slot.type == "addr" else "data" for slot in op.sources]
    if op.is_image:
        return list(_IMAGE_PLACES[op.sources[0].type == "addr" :][: len(op.sources)])
    names = ["src1"] if "addtid" in op.name else ["src0", "src1", "src2", "src3"]
    return ["" if slot.kind == "l" else names.pop(0) for slot in op.sources]


class Form:
    """One way to encode one instruction. `dpp` is the field that selects DPP, or empty."""

    __slots__ = (
        "base", "dpp", "fields", "halves_in_ports", "layout", "result_bits", "results", "size", "source_bits",
        "sources",
    )  # fmt: skip

    def __init__(self, op: Opcode, layout: Layout, dpp: str = "") -> None:
        self.layout = layout
        self.dpp = dpp
        self.size = layout.size
        self.base = layout.identify(op)[1]  # the encoding with no operands and every field neutral
        # A 32-bit form spends the top bit of a 16-bit VGPR operand on choosing the half.
        self.halves_in_ports = layout.name in _VOP3_OPCODE_BASE
        places = layout.fields
        if dpp:
            places = self._add_dpp(places)
        self.results = [self._place(places, ("dst", "sdst")[i], slot) for i, slot in enumerate(op.results)]
        self.sources = [self._place(places, name, op.sources[i]) for i, name in enumerate(_source_places(op))]
        self.result_bits = [port.bits for port in self.results]
        self.source_bits = [port.bits for port in self.sources]
        self.fields = {name: field for name, field in places.items() if name not in _NOT_FIELDS}
        self._adapt_to_row(op, places)

    def _add_dpp(self, places: dict[str, Field]) -> dict[str, Field]:
        source = places["src0"]
        places = places | _parse_fields(_DPP[self.dpp], 8 * self.size)
        if self.dpp == "dpp8":
            self.base |= source.put(_DPP8_CODE)
            places["fi"] = _scattered(source.put(_DPP8_CODE ^ _DPP8_FI_CODE))
        else:
            self.base |= source.put(_DPP16_CODE)
            if self.size == 4:
                places |= _parse_fields(_SHORT_DPP16, 32)
        self.size += 4
        return places

    def _place(self, places: dict[str, Field], name: str, slot: Slot) -> Port:
        field = places.get(name)
        if field is None:
            return _implied_port(VCC if slot.is_mask else OFF if slot.type == "addr" else LITERAL)
        absent, present = MISFIT, 0
        if name == "saddr":
            absent = field.put(NULL)
        elif name == "vaddr" and "has_vaddr" in places:
            absent, present = 0, places["has_vaddr"].put(1)
        elif name == "vaddr" and "offen" in places or name[:-1] == "vaddr":
            absent = 0
        elif "enable" in places:
            absent, present = 0, places["enable"].put(1 << int(name[-1]))
        vgprs = 128 if self.halves_in_ports and is_half(slot) else 256
        return _port(field.shift, field.mask, slot.kind, vgprs, slot.takes_constant and not self.dpp, absent, present)

    def _adapt_to_row(self, op: Opcode, places: dict[str, Field]) -> None:
        """What differs between instructions that share a layout."""
        fields = self.fields
        if self.halves_in_ports:
            flips = [0, 0, 0, 0]
            for index, port in enumerate(self.sources):
                if is_half(op.sources[index]) and port.mask:
                    flips[index] = 128 << port.shift
            if op.results and is_half(op.results[0]):
                flips[RESULT_HALF] = 128 << self.results[0].shift
            if any(flips):
                fields["op_sel"] = _scattered(*flips)
        elif op.format in _VOP3_OPCODE_BASE:
            fields["e64"] = _scattered(0)  # takes no bits, but rules out the 32-bit form
            if op.effects & EXEC_OUT:
                self.base |= places["dst"].put(EXEC)
        elif op.format == "VOP3P" and len(op.sources) == 2:
            fields["op_sel_hi"] = _scattered(*fields["op_sel_hi"].flips[:2], 0)
            self.base |= places["op_sel_hi"].put(4)
        elif "2addr" in op.name:
            self.fields = _parse_fields("offset0=7:0 offset1=15:8")
        elif op.format == "SOP1" and "sendmsg" in op.name:
            fields["simm16"] = places["src0"]
        elif op.format == "SMEM" and "prefetch" in op.name:
            self.fields = {"offset": fields["offset"], "length": places["dst"]}
        elif op.effects & BVH:
            self.base |= sum([fields[name].put(value) for name, value in _RAY_FIELDS.items() if name in fields])
            self.fields = {"a16": fields["a16"]}
        elif op.name == "lds_direct_load":
            del fields["attribute"]
        elif "saddr" in places and not (op.sources and op.sources[-1].kind == "s"):
            self.base |= places["saddr"].put(NULL)
        if "simm16" in places:
            fields["simm16"].lowest = -0x8000  # either signedness will do
        for name, neutral in _NEUTRAL.items():
            if name in fields and not (name == "op_sel_hi" and is_mix(op)):
                fields[name] = _with_neutral(fields[name], neutral)
                self.base |= fields[name].put(neutral)


def _with_neutral(field: Field, neutral: int) -> Field:
    copy = Field(field.shift, field.mask.bit_length(), flips=field.flips)
    copy.neutral = neutral
    return copy


@cache
def form_of(op: Opcode, layout: Layout, dpp: str) -> Form:
    return Form(op, layout, dpp)
