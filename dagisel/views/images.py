"""What an image access reads or writes, and why its instruction has the operands that it has."""

from typing import Final

from dagisel.ir.model import Value
from dagisel.isa.images import ADDRESS_OPERANDS, DIMENSIONS, address_runs, channel_names, first_address, gathers
from dagisel.isa.inst import OFF
from dagisel.isa.table import ATOMIC, BVH, LOAD, SAMPLES, WHOLE_QUAD
from dagisel.mir.model import MachineInst
from dagisel.views.watch import listed

_EXTRAS: Final = {"o": "the offsets", "b": "the bias", "c": "the depth to compare with"}
_LAST: Final = {"l": "the level of detail", "cl": "the level's clamp", "mip": "the mip level"}


def image_account(call: Value, inst: MachineInst) -> list[str]:
    op, fields = inst.op, inst.fields
    if op.effects & BVH:
        return []
    lines = [f"It is {op.mnemonic} on a {DIMENSIONS[fields.get('dim', 0)].name} image.", *_addresses(inst)]
    dmask = fields.get("dmask", 0)
    if gathers(op):
        lines.append(f"It fetches four values of channel {channel_names(dmask)}.")
    elif op.effects & LOAD and (asked := call.args[0].number & 15) & ~dmask:
        lines.append(
            f"Of the channels {channel_names(asked)}, only {channel_names(dmask)} is read, so its dmask is {dmask:#x}."
        )
    if fields.get("tfe") or fields.get("lwe"):
        lines.append("One more register takes its status. All start as zero, since a fetch that fails writes no data.")
    if op.effects & WHOLE_QUAD:
        lines.append("It takes derivatives from its quad, so all four lanes must hold its coordinates.")
    if op.effects & SAMPLES and op.format == "VSAMPLE":
        lines.append("It counts on samplecnt, so waiting for it does not wait for plain loads.")
    if op.effects & ATOMIC and inst.defs:
        lines.append("The old value comes back in the registers of its data.")
    return lines


def _addresses(inst: MachineInst) -> list[str]:
    op, words = inst.op, inst.op.name.split("_")
    dimension = DIMENSIONS[inst.fields.get("dim", 0)]
    names = [name for word, name in _EXTRAS.items() if word in words]
    names += [f"{2 * dimension.derivatives} derivatives"] * ("d" in words)
    names.append("the coordinate" if dimension.coordinates == 1 else f"{dimension.coordinates} coordinates")
    names = [_LAST["mip"]] if "resinfo" in words else names + [name for word, name in _LAST.items() if word in words]
    packed = ", with 16-bit ones packed in pairs" * any(halves for _, halves in address_runs(op, inst.fields))
    lines = [f"It takes {listed(names)}{packed}."]
    used = [use for use in inst.uses[first_address(op) :][:ADDRESS_OPERANDS] if use.code != OFF]
    if len(used) == 1 and used[0].size > 1:
        lines.append("Their registers lie side by side, so it has the short encoding.")
    elif used[-1].size > 1:
        lines.append(f"The encoding names {len(used)} registers, so the last {used[-1].size} must lie side by side.")
    return lines
