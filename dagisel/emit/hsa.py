"""What the HSA runtime reads about a kernel: its descriptor and its metadata."""

from typing import Final

from dagisel.emit.code import CACHE_LINE
from dagisel.emit.program import Alias, Function, Kernel, Program
from dagisel.errors import DagiselError
from dagisel.target.chips import Chip

_USER_SGPRS: Final = ("dispatch_ptr", "queue_ptr", "kernarg_segment_ptr", "dispatch_id")
_TEXT_ONLY: Final = ("next_free_vgpr", "next_free_sgpr", "reserve_vcc")
_SINCE_V5: Final = (".uniform_work_group_size", ".uses_dynamic_stack", ".workgroup_processor_mode")


def is_hsa(program: Program) -> bool:
    return program.system == "amdhsa"


def target_id(program: Program) -> str:
    if "generic" in program.chip.features and is_hsa(program) and program.code_object_version < 6:
        raise DagiselError(f"{program.chip.name} needs code object version 6")
    architecture, vendor, system, environment = [*program.triple.split("-"), "", "", ""][:4]
    return f"{architecture}-{vendor or 'unknown'}-{system or 'unknown'}-{environment}-{program.chip.name}"


def all_aliases(program: Program) -> list[Alias]:
    """A runtime finds a kernel by its descriptor, so another name for a kernel is one for that too."""
    if not program.aliases or not is_hsa(program):
        return program.aliases
    kernels = {function.symbol.name for function in program.functions if function.kernel is not None}
    return program.aliases + [
        Alias(symbol._replace(name=symbol.name + ".kd"), target + ".kd")
        for symbol, target, offset in program.aliases
        if target in kernels and not offset
    ]


def descriptor_fields(kernel: Kernel, chip: Chip, wave_size: int, code_bytes: int) -> dict[str, int]:
    """The value of each .amdhsa_ directive."""
    most_prefetched_lines = 63 if chip.generation == 11 else 255
    fields = {
        "group_segment_fixed_size": kernel.lds_bytes,
        "private_segment_fixed_size": kernel.scratch_bytes,
        "kernarg_size": kernel.kernarg_bytes,
        "user_sgpr_count": kernel.user_sgpr_count,
    }
    for name in _USER_SGPRS:
        fields[f"user_sgpr_{name}"] = int(name in kernel.user_sgprs)
    fields |= {
        "wavefront_size32": int(wave_size == 32),
        "uses_dynamic_stack": int(kernel.dynamic_stack),
        "enable_private_segment": int(kernel.scratch_bytes > 0 or kernel.dynamic_stack),
        "system_sgpr_workgroup_id_x": int(kernel.workgroup_ids[0]),
        "system_sgpr_workgroup_id_y": int(kernel.workgroup_ids[1]),
        "system_sgpr_workgroup_id_z": int(kernel.workgroup_ids[2]),
        "system_vgpr_workitem_id": kernel.workitem_ids,
        "next_free_vgpr": max(1, kernel.vgprs),
        "next_free_sgpr": kernel.sgprs,
        "reserve_vcc": int(kernel.uses_vcc),
        "float_denorm_mode_32": kernel.denormals_f32,
        "float_denorm_mode_16_64": kernel.denormals_f16_f64,
        "workgroup_processor_mode": int(not kernel.cu_mode),
        "memory_ordered": 1,
        "forward_progress": 1,
        "inst_pref_size": min(most_prefetched_lines, -(-code_bytes // CACHE_LINE)),
    }
    if "ieee_mode" in chip.features:
        fields |= {"dx10_clamp": 1, "ieee_mode": int(kernel.ieee_mode)}
    return fields


def stored_fields(kernel: Kernel, chip: Chip, wave_size: int, code_bytes: int) -> dict[str, int]:
    """What the descriptor holds, but for the distance to the code."""
    directives = descriptor_fields(kernel, chip, wave_size, code_bytes)
    fields = {name: value for name, value in directives.items() if name not in _TEXT_ONLY}
    fields["vgpr_blocks"] = (directives["next_free_vgpr"] - 1) // (256 // wave_size)
    return fields


def metadata(program: Program) -> dict[str, object]:
    """With its keys sorted, as LLVM writes them."""
    kernels = [_kernel_metadata(each, each.kernel) for each in program.functions if each.kernel is not None]
    version = [1, 2]
    if program.code_object_version == 4:
        version = [1, 1]
        kernels = [{key: value for key, value in kernel.items() if key not in _SINCE_V5} for kernel in kernels]
    printf = {} if program.printf is None else {"amdhsa.printf": program.printf}
    return {"amdhsa.kernels": kernels, **printf, "amdhsa.target": target_id(program), "amdhsa.version": version}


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
    return dict(sorted(((kernel.properties or {}) | entry).items()))
