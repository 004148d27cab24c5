"""The words of machine IR's text (docs/machine-ir.md). The printer and the parser both read this."""

from typing import Final

from dagisel.ir import types
from dagisel.isa.inst import CONSTANT, Inst
from dagisel.isa.syntax import immediate_kind
from dagisel.isa.table import ATOMIC, SMEM, VCC_IN, WMMA, Opcode
from dagisel.mir import lanes, model
from dagisel.mir.statement import ASSEMBLY

VERSION: Final = 1
DEFAULT_TRIPLE: Final = "amdgcn-amd-amdhsa"
DEFAULT_CODE_OBJECT: Final = 6
WRITTEN: Final = "text"  # the reason for an instruction that was read without one

PSEUDOS: Final = {
    op.name: op
    for op in (
        model.INPUTS, model.OUTPUTS, model.EDGE, *model.TERMINATORS, model.FENCE, model.SPILL, model.RELOAD,
        model.CALL_SITE, model.RETURN, model.TRAP, model.ORDER, ASSEMBLY, *lanes.PSEUDOS,
    )
}  # fmt: skip
FLAGS: Final = {
    "ordered": model.ORDERED, "spill": model.IS_SPILL, "reload": model.IS_RELOAD, "copy": model.IS_COPY,
    "assembly": model.IS_ASSEMBLY, "masked": model.MASKED, "exact": model.EXACT, "quads": model.QUADS,
    "wave": model.WAVE,
}  # fmt: skip
COUNTERS: Final = {
    "loads": model.LOADS, "stores": model.STORES, "lds": model.LDS_ACCESSES, "scalar_loads": model.SCALAR_LOADS,
}  # fmt: skip
SPACES: Final = {
    "flat": types.FLAT, "global": types.GLOBAL, "region": types.REGION, "local": types.LOCAL,
    "constant": types.CONSTANT, "private": types.PRIVATE, "buffer": types.FAT_BUFFER, "resource": types.RESOURCE,
}  # fmt: skip
ACCESS_FLAGS: Final = ("unchanging", "volatile", "nontemporal", "last_use")
ORDERINGS: Final = ("monotonic", "acquire", "release", "acq_rel", "seq_cst")

# The directives that each set one attribute: of the function, of its frame, or of its launch.
FUNCTION_PROPERTIES: Final = (
    "has_results", "callees", "calls_unknown", "address_taken", "spills", "lane_vgprs", "first_save_lane",
    "saved_sgprs", "named", "used", "unsaved", "is_graphics", "wide_vgprs",
)  # fmt: skip
FRAME_PROPERTIES: Final = ("size", "outgoing", "is_dynamic", "has_calls", "kept_sgprs", "own_results", "call_results")
LAUNCH_PROPERTIES: Final = (
    "kernarg_bytes", "kernarg_align", "lds_bytes", "lds_reach", "user_sgprs", "workgroup_ids", "workitem_ids",
    "uniform_workgroups",
)  # fmt: skip
SHADER_PROPERTIES: Final = ("lds_bytes", "input_registers", "pixel_inputs")
REGISTER_SETS: Final = ("named", "used", "unsaved", "kept_sgprs", "wide_vgprs")


def properties(machine: model.MachineFunction) -> dict[str, tuple[object, str]]:
    """By directive, the object and the attribute that it sets."""
    found: dict[str, tuple[object, str]] = {f".{name}": (machine, name) for name in FUNCTION_PROPERTIES}
    found.update({f".frame.{name}": (machine.frame, name) for name in FRAME_PROPERTIES})
    found.update({f".{name}": (machine.launch, name) for name in LAUNCH_PROPERTIES if machine.is_kernel})
    if machine.is_kernel:
        del found[".has_results"]
    else:
        found.update({f".{name}": (machine.launch, name) for name in SHADER_PROPERTIES})
    return found


def needs_immediate(op: Opcode) -> bool:
    return immediate_kind(op) not in ("", "optional", "label")


def family_of(op: Opcode) -> str:
    """As a memory operand has it."""
    return "" if op is model.FENCE else "s_buffer" if op.unit == SMEM and "buffer" in op.name else op.name.split("_")[0]


def implied_tie(inst: Inst) -> int:
    """The operand that must be in the result's registers, unless the text names another."""
    op = inst.op
    if not inst.defs or op.format == "PSEUDO" or op.effects & VCC_IN:
        return -1
    masks = 2 if isinstance(inst, model.MachineInst) and inst.flags & model.MASKED else 0
    if len(inst.uses) > len(op.sources) + masks:
        return len(op.sources)
    if op.effects & WMMA and len(inst.uses) == 3 and inst.uses[2].bank != CONSTANT:
        return 2
    return 0 if op.effects & ATOMIC and (op.format == "MUBUF" or op.is_image) else -1
