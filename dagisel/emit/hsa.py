"""What the HSA runtime reads about a kernel: its descriptor and its metadata."""

import struct
from typing import Final

from dagisel.emit.code import CACHE_LINE
from dagisel.emit.program import Function, Kernel, Program
from dagisel.errors import DagiselError
from dagisel.target.chips import Chip

DESCRIPTOR_BYTES: Final = 64
ENTRY_FIELD: Final = 16  # where a descriptor holds the distance to its kernel's code

_DESCRIPTOR: Final = struct.Struct("<III32xIIIH6x")
_LDS: Final = 0
_SCRATCH: Final = 1
_KERNARG: Final = 2
_RSRC3: Final = 3
_RSRC1: Final = 4
_RSRC2: Final = 5
_PROPERTIES: Final = 6
_TEXT_ONLY: Final = 7
_USER_SGPR_BITS: Final = {"dispatch_ptr": 1, "queue_ptr": 2, "kernarg_segment_ptr": 3, "dispatch_id": 4}


def operating_system(program: Program) -> str:
    return [*program.triple.split("-"), "", ""][2]


def is_hsa(program: Program) -> bool:
    return operating_system(program) == "amdhsa"


def target_id(program: Program) -> str:
    if "generic" in program.chip.features and is_hsa(program) and program.code_object_version < 6:
        raise DagiselError(f"{program.chip.name} needs code object version 6")
    architecture, vendor, system, environment = [*program.triple.split("-"), "", "", ""][:4]
    return f"{architecture}-{vendor or 'unknown'}-{system or 'unknown'}-{environment}-{program.chip.name}"


def descriptor_fields(kernel: Kernel, chip: Chip, wave_size: int, code_bytes: int) -> list[tuple[str, int, int, int]]:
    """Each field's .amdhsa_ directive and value, then the word of the descriptor and the bit where it goes."""
    most_prefetched_lines = 63 if chip.generation == 11 else 255
    fields = [
        ("group_segment_fixed_size", kernel.lds_bytes, _LDS, 0),
        ("private_segment_fixed_size", kernel.scratch_bytes, _SCRATCH, 0),
        ("kernarg_size", kernel.kernarg_bytes, _KERNARG, 0),
        ("user_sgpr_count", kernel.user_sgpr_count, _RSRC2, 1),
    ]
    for name, bit in _USER_SGPR_BITS.items():
        fields.append((f"user_sgpr_{name}", int(name in kernel.user_sgprs), _PROPERTIES, bit))
    fields += [
        ("wavefront_size32", int(wave_size == 32), _PROPERTIES, 10),
        ("uses_dynamic_stack", int(kernel.dynamic_stack), _PROPERTIES, 11),
        ("enable_private_segment", int(kernel.scratch_bytes > 0 or kernel.dynamic_stack), _RSRC2, 0),
        ("system_sgpr_workgroup_id_x", int(kernel.workgroup_ids[0]), _RSRC2, 7),
        ("system_sgpr_workgroup_id_y", int(kernel.workgroup_ids[1]), _RSRC2, 8),
        ("system_sgpr_workgroup_id_z", int(kernel.workgroup_ids[2]), _RSRC2, 9),
        ("system_vgpr_workitem_id", kernel.workitem_ids, _RSRC2, 11),
        ("next_free_vgpr", max(1, kernel.vgprs), _TEXT_ONLY, 0),
        ("next_free_sgpr", kernel.sgprs, _TEXT_ONLY, 0),
        ("reserve_vcc", int(kernel.uses_vcc), _TEXT_ONLY, 0),
        ("float_denorm_mode_32", kernel.denormals_f32, _RSRC1, 16),
        ("float_denorm_mode_16_64", kernel.denormals_f16_f64, _RSRC1, 18),
        ("workgroup_processor_mode", int(not kernel.cu_mode), _RSRC1, 29),
        ("memory_ordered", 1, _RSRC1, 30),
        ("forward_progress", 1, _RSRC1, 31),
        ("inst_pref_size", min(most_prefetched_lines, -(-code_bytes // CACHE_LINE)), _RSRC3, 4),
    ]
    if "ieee_mode" in chip.features:
        fields += [("dx10_clamp", 1, _RSRC1, 21), ("ieee_mode", int(kernel.ieee_mode), _RSRC1, 23)]
    return fields


def pack_descriptor(kernel: Kernel, chip: Chip, wave_size: int, code_bytes: int) -> bytes:
    """With zero as the distance to the code."""
    words = [0] * (_TEXT_ONLY + 1)
    words[_RSRC1] = (max(1, kernel.vgprs) - 1) // (256 // wave_size)
    for _, value, word, shift in descriptor_fields(kernel, chip, wave_size, code_bytes):
        words[word] |= value << shift
    return _DESCRIPTOR.pack(*words[:_TEXT_ONLY])


def metadata(program: Program) -> dict[str, object]:
    """With its keys sorted, as LLVM writes them."""
    kernels = [_kernel_metadata(each, each.kernel) for each in program.functions if each.kernel is not None]
    return {"amdhsa.kernels": kernels, "amdhsa.target": target_id(program), "amdhsa.version": [1, 2]}


def _kernel_metadata(function: Function, kernel: Kernel) -> dict[str, object]:
    entry: dict[str, object] = {
        ".args": [dict(sorted(argument.items())) for argument in kernel.arguments],
        ".group_segment_fixed_size": kernel.lds_bytes,
        ".kernarg_segment_align": kernel.kernarg_align,
        ".kernarg_segment_size": kernel.kernarg_bytes,
        ".max_flat_workgroup_size": kernel.max_workgroup_size,
        ".name": function.symbol.name,
        ".private_segment_fixed_size": kernel.scratch_bytes,
        ".reqd_workgroup_size": list(kernel.required_workgroup_size),
        ".sgpr_count": kernel.sgprs + 2 * int(kernel.uses_vcc),
        ".sgpr_spill_count": kernel.sgpr_spills,
        ".symbol": function.symbol.name + ".kd",
        ".uniform_work_group_size": 1,
        ".uses_dynamic_stack": kernel.dynamic_stack,
        ".vgpr_count": kernel.vgprs,
        ".vgpr_spill_count": kernel.vgpr_spills,
        ".wavefront_size": function.wave_size,
        ".workgroup_processor_mode": int(not kernel.cu_mode),
    }
    if not kernel.required_workgroup_size:
        del entry[".reqd_workgroup_size"]
    if not kernel.uniform_workgroups:
        del entry[".uniform_work_group_size"]
    return entry
