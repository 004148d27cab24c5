"""Exports and the LDS parameter loads. The compiler never makes them, so the table has no rows for them, but two
hazards and one counter concern them."""

from typing import Final

from dagisel.isa.inst import NO_ADDRESS, VGPR, Inst, register
from dagisel.isa.printer import register_name
from dagisel.isa.table import M0_IN, InstructionSet, Opcode

EXPORT: Final = Opcode("exp", "PSEUDO", "-", "v.b32,v.b32,v.b32,v.b32", 0, "0x3e")
PARAMETER_LOAD: Final = Opcode("lds_param_load", "PSEUDO", "v.b32", "-", M0_IN, "0xce")
DIRECT_LOAD: Final = Opcode("lds_direct_load", "PSEUDO", "v.b32", "-", M0_IN, "0xce")

_TARGETS: Final = (
    {number: f"mrt{number}" for number in range(8)}
    | {12 + number: f"pos{number}" for number in range(5)}
    | {8: "mrtz", 20: "prim", 21: "dual_src_blend0", 22: "dual_src_blend1"}
)


def is_graphics(op: Opcode) -> bool:
    return op.format == "PSEUDO"


def decode(code: bytes, offset: int, isa: InstructionSet) -> tuple[Inst, int] | None:
    data = code[max(offset, 0) : offset + 8]
    bits = int.from_bytes(data[:4], "little")
    if bits >> 26 == EXPORT.number and len(data) == 8:
        sources = [register(VGPR + data[4 + index]) if bits >> index & 1 else NO_ADDRESS for index in range(4)]
        return Inst(
            EXPORT, [], sources, {"target": bits >> 4 & 63, "done": bits >> 11 & 1, "row_en": bits >> 13 & 1}
        ), 8
    if bits >> 24 == DIRECT_LOAD.number and not bits >> 21 & 1:
        fields = {"attribute": bits >> 8 & 255, "va_vdst": bits >> 16 & 15}
        fields["vm_vsrc"] = bits >> 23 & 1 if isa.chip.generation > 11 else 1
        return Inst(DIRECT_LOAD if bits >> 20 & 1 else PARAMETER_LOAD, [register(VGPR + (bits & 255))], [], fields), 4
    return None


def format_graphics(inst: Inst, isa: InstructionSet) -> str:
    fields, renamed = inst.fields, isa.chip.generation > 11
    if inst.op is EXPORT:
        sources = ", ".join(["off" if use is NO_ADDRESS else register_name(use.code) for use in inst.uses])
        target = _TARGETS.get(fields["target"], f"invalid_target_{fields['target']}")
        flags = [name for name in ("done", "row_en") if fields[name]]
        return " ".join(["export" if renamed else "exp", f"{target},", sources, *flags])
    text = f"{inst.op.name[int(renamed) :]} {register_name(inst.defs[0].code)}"
    if inst.op is PARAMETER_LOAD:
        text += f", attr{fields['attribute'] >> 2}.{'xyzw'[fields['attribute'] & 3]}"
    if renamed:
        return f"{text} wait_va_vdst:{fields['va_vdst']} wait_vm_vsrc:{fields['vm_vsrc']}"
    return f"{text} wait_vdst:{fields['va_vdst']}"
