"""The text of exports, parameter loads and image instructions, whose operands are not spelled one by one."""

import re
from typing import Final

from dagisel.errors import AssemblyError
from dagisel.isa.expressions import read_integer
from dagisel.isa.images import ADDRESS_OPERANDS, DIMENSIONS, address_widths, converts, first_address, gathers
from dagisel.isa.inst import OFF, Inst
from dagisel.isa.table import ATOMIC, BVH, EXPORT, InstructionSet, Opcode

EXPORT_TARGETS: Final = (
    {number: f"mrt{number}" for number in range(8)}
    | {12 + number: f"pos{number}" for number in range(5)}
    | {8: "mrtz", 20: "prim", 21: "dual_src_blend0", 22: "dual_src_blend1"}
)
_CHANNELS: Final = "xyzw"
LAST_ATTRIBUTE: Final = 32
_DIMENSION_PREFIX: Final = "SQ_RSRC_IMG_"


def spell(inst: Inst, isa: InstructionSet, operands: list[str], cache: list[str]) -> str:
    """`operands` are the texts of the row's results and sources, and `cache` those of the cache policy."""
    op, fields = inst.op, inst.fields
    if op.unit == EXPORT:
        target = fields.get("target", 0)
        operands = [EXPORT_TARGETS.get(target, f"invalid_target_{target}"), *operands]
        words = _flags(inst, "done", "row_en")
    elif op.is_image:
        operands = operands[1:] if inst.defs and op.effects & ATOMIC else operands  # it returns in its data
        first = len(operands) - len(op.sources) + first_address(op)
        addresses = [text for text in operands[first : first + ADDRESS_OPERANDS] if text != "off"]
        operands[first : first + ADDRESS_OPERANDS] = [f"[{', '.join(addresses)}]"] if addresses[1:] else addresses
        if fields.get("lwe") and not fields.get("tfe"):
            operands[0] = _resized(operands[0], -1)
        words = [f"dmask:{fields['dmask']:#x}"] if fields.get("dmask") else []
        words += [] if op.effects & BVH else [f"dim:{_DIMENSION_PREFIX}{DIMENSIONS[fields.get('dim', 0)].name}"]
        words += _flags(inst, "unorm") + cache + _flags(inst, "r128", "a16", "tfe", "lwe", "d16")
    else:
        if op.name == "lds_param_load":
            attribute = fields.get("attribute", 0)
            operands.append(f"attr{attribute >> 2}.{_CHANNELS[attribute & 3]}")
        valu, memory = fields.get("wait_va_vdst", 0), fields.get("wait_vm_vsrc", 0)
        words = [f"wait_va_vdst:{valu} wait_vm_vsrc:{memory}" if isa.chip.generation > 11 else f"wait_vdst:{valu}"]
    return " ".join([op.mnemonic, ", ".join(operands), *words])


def _flags(inst: Inst, *names: str) -> list[str]:
    return [name for name in names if inst.fields.get(name)]


def _resized(registers: str, change: int) -> str:
    """llvm-mc counts the status dword of tfe among the result's registers, but not that of lwe alone."""
    numbers = re.fullmatch(r"v\[?(\d+)(?::(\d+))?\]?", registers)
    if numbers is None:
        return registers
    first, last = int(numbers[1]), int(numbers[2] or numbers[1]) + change
    return f"v[{first}:{last}]" if last > first else f"v{first}"


def read_dimension(text: str) -> int:
    names = [dimension.name for dimension in DIMENSIONS]
    name = text.removeprefix(_DIMENSION_PREFIX)
    return names.index(name) if name in names else read_integer(text, 0, len(names) - 1)


def plain_operands(op: Opcode, words: list[str], fields: dict[str, int]) -> list[str]:
    """A word for each of the row's operands. What the others say is added to `fields`."""
    if op.unit == EXPORT:
        targets = [number for number, name in EXPORT_TARGETS.items() if [name] == words[:1]]
        if not targets:
            raise AssemblyError(f"{op.mnemonic} needs a target, such as mrt0 or pos0")
        fields["target"] = targets[0]
        return words[1:]
    if op.name == "lds_param_load":
        attribute = re.fullmatch(r"attr([0-9]+)\.([xyzw])", words[-1]) if words else None
        if attribute is None:
            raise AssemblyError(f"{op.mnemonic} needs an attribute, such as attr0.x")
        fields["attribute"] = 4 * read_integer(attribute[1], 0, LAST_ATTRIBUTE) + _CHANNELS.index(attribute[2])
        return words[:-1]
    if not op.is_image or len(words) < 2:
        return words
    if "dim" not in fields and not op.effects & BVH:
        raise AssemblyError(f"{op.mnemonic} needs a dimension, such as dim:SQ_RSRC_IMG_2D")
    data = _resized(words[0], 1) if fields.get("lwe") and not fields.get("tfe") else words[0]
    addresses = words[1][1:-1].split(",") if words[1][0] == "[" else [words[1]]
    count = len(address_widths(op, fields, len(addresses) == 1))
    if len(addresses) != count:
        raise AssemblyError(f"{op.mnemonic} takes a list of {count} addresses here")
    return [data, *addresses, *["off"] * (ADDRESS_OPERANDS - count), *words[2:]]


def image_fault(inst: Inst) -> str:
    """What is wrong with an image instruction's addresses or fields; empty if nothing is."""
    op, fields = inst.op, inst.fields
    first, dmask = first_address(op), fields.get("dmask", 0)
    used = [use.code != OFF for use in inst.uses[first : first + ADDRESS_OPERANDS]]
    count = len(address_widths(op, fields, not used[1]))
    if used != [at < count for at in range(ADDRESS_OPERANDS)]:
        return f"it takes {count} address operands, and the others are off"
    if gathers(op) and dmask.bit_count() != 1:
        return "its dmask must have one bit"
    if op.effects & ATOMIC and dmask not in ((3, 15) if "cmpswap" in op.name else (1, 3)):
        return "its dmask does not fit its data"
    if op.name == "image_msaa_load" and "MSAA" not in DIMENSIONS[fields.get("dim", 0)].name:
        return "its dimension must have fragments"
    return "it does not take d16" if fields.get("d16") and not converts(op) else ""
