"""What a kernel needs to be launched: the registers, stack and LDS of all that it may call."""

from typing import Final

from dagisel.analysis.call_graph import Calls
from dagisel.emit import program
from dagisel.ir.model import Unsupported
from dagisel.isa.inst import VCC, VGPR
from dagisel.mir.abi import user_sgpr_count
from dagisel.mir.model import MachineFunction
from dagisel.target.chips import LDS_GRANULE, MAX_LDS_BYTES, MAX_SGPRS, MAX_WAVES_PER_SIMD

_COMPUTE: Final = ("amdgpu_cs", "amdgpu_gfx")
_ASSUMED_STACK_BYTES: Final = 16384  # as llc has it, for a stack with no bound in code object v4


def used_registers(machine: MachineFunction) -> int:
    registers = machine.named & (1 << VGPR + machine.subtarget.vgpr_limit) - 1
    for inst in machine.instructions():
        registers |= inst.reads | inst.writes
    return registers


def waves_for_lds(function: MachineFunction) -> int:
    """How many waves a SIMD can hold, for all that the kernel's own LDS says."""
    subtarget, lds = function.subtarget, function.launch.lds_bytes
    if not lds:
        return MAX_WAVES_PER_SIMD
    simds, waves = subtarget.simds, -(-subtarget.max_workgroup_size // subtarget.wave_size)
    return max(1, MAX_LDS_BYTES * simds // 2 // (lds + -lds % LDS_GRANULE) * waves // simds)


class Resources:
    """Each fact about the callees is gathered once, for all kernels."""

    def __init__(self, functions: list[MachineFunction], module: program.Program) -> None:
        self.runtime_sizes_stack = module.code_object_version > 4
        named = {own.symbol.name: own for own in functions}
        unknown = [own for own in functions if own.calls_unknown]
        callees = {own: [named[name] for name in own.callees if name in named] for own in functions}
        self.calls = calls = Calls(callees, set(unknown), [own for own in functions if own.address_taken])
        self.registers = calls.gather({own: used_registers(own) for own in functions})
        # If the module names nothing outside itself, a pointer is taken to be to one of its own functions.
        self.is_closed = not module.undefined and bool(calls.address_taken)
        self.exported = 0
        for own in functions:
            self.exported |= self.registers[own] if not own.is_entry and own.symbol.binding != "local" else 0
        self.wave_sizes = calls.gather({own: own.subtarget.wave_size for own in functions})
        self.calls_unknown = calls.gather(dict.fromkeys(unknown, 1))
        unbounded = [own for own in functions if own.frame.is_dynamic]
        self.is_unbounded = calls.gather(dict.fromkeys([*unbounded, *calls.recursive, *unknown], 1))
        self.depths: dict[MachineFunction, int] = {}  # of the stack, by direct calls that do not recur
        for own in calls.callees_first:
            below = [self.depths.get(callee, 0) for callee in callees[own]]
            self.depths[own] = own.frame.size + max([own.frame.outgoing, *below])
        self.unknown_depth = max([self.depths[own] for own in calls.address_taken], default=0)

    def describe_shader(self, function: MachineFunction) -> program.Shader:
        """Of any function outside HSA. A shader's arguments are the driver's business, but take registers."""
        needs, launch, attributes = self.describe_kernel(function), function.launch, function.subtarget.attributes
        if not function.is_kernel:
            has_ids = function.convention in _COMPUTE and "ttmp_workgroup_ids" in function.subtarget.features
            x, y, z = [has_ids and f"amdgpu-no-workgroup-id-{axis}" not in attributes for axis in "xyz"]
            needs = needs._replace(
                sgprs=max(needs.sgprs, launch.input_registers[0]),
                vgprs=max(needs.vgprs, launch.input_registers[1]),
                user_sgpr_count=2 if function.is_entry and function.subtarget.system == "mesa3d" else 0,
                workgroup_ids=(x, y or z, z),
            )
        inputs = (launch.pixel_inputs[0], launch.pixel_inputs[1])
        clamps_nans = function.subtarget.dx10_clamp
        is_dynamic = attributes.get("amdgpu-dynamic-vgpr-block-size", "0") != "0"
        if is_dynamic and function.is_entry:
            raise Unsupported("a shader with dynamic VGPRs is not supported: dagisel has no chain calls")
        return program.Shader(function.convention, needs, function.frame.size, inputs, clamps_nans, is_dynamic)

    def describe_kernel(self, function: MachineFunction) -> program.Kernel:
        subtarget, launch = function.subtarget, function.launch
        user_sgprs = user_sgpr_count(len(launch.user_sgprs), len(launch.workgroup_ids), subtarget)
        if function.is_entry and self.wave_sizes[function] != subtarget.wave_size:
            others = [callee for callee in self.calls.functions if callee.subtarget.wave_size != subtarget.wave_size]
            reached = self.calls.gather({callee: 1 << at for at, callee in enumerate(others)})[function]
            raise Unsupported(f"it calls @{others[reached.bit_length() - 1].symbol.name}, which has another wave size")
        calls_unknown = self.calls_unknown[function] != 0
        registers = self.registers[function] | (self.exported if calls_unknown else 0)
        vgprs = max((registers >> VGPR).bit_length(), 1)
        filled = user_sgprs + len(launch.workgroup_ids)
        sgprs = max((registers & (1 << MAX_SGPRS) - 1).bit_length(), function.is_kernel * filled)
        scratch = self.depths[function]
        if calls_unknown:
            vgprs, sgprs = vgprs if self.is_closed else max(vgprs, subtarget.vgpr_limit), MAX_SGPRS
            scratch += self.unknown_depth
        is_unbounded = self.is_unbounded[function] != 0
        if is_unbounded and not self.runtime_sizes_stack:
            scratch, is_unbounded = scratch + _ASSUMED_STACK_BYTES, False
        if scratch > (limit := subtarget.chip.max_scratch_bytes(subtarget.wave_size)) and function.is_entry:
            raise Unsupported(f"it needs {scratch} bytes of scratch for each lane; the chip has {limit}")
        lds = launch.lds_bytes
        return program.Kernel(
            arguments=launch.arguments,
            kernarg_bytes=launch.kernarg_bytes,
            kernarg_align=launch.kernarg_align,
            lds_bytes=lds,
            scratch_bytes=scratch,
            dynamic_stack=is_unbounded,
            vgprs=vgprs,
            sgprs=sgprs,
            uses_vcc=registers >> VCC & 3 != 0 or calls_unknown,
            user_sgprs=launch.user_sgprs,
            user_sgpr_count=user_sgprs,
            workgroup_ids=("x" in launch.workgroup_ids, "y" in launch.workgroup_ids, "z" in launch.workgroup_ids),
            workitem_ids=launch.workitem_ids,
            max_workgroup_size=subtarget.max_workgroup_size,
            required_workgroup_size=subtarget.required_size,
            uniform_workgroups=launch.uniform_workgroups,
            cu_mode=subtarget.cu_mode,
            denormals_f32=subtarget.denormals_f32,
            denormals_f16_f64=subtarget.denormals_f16_f64,
            ieee_mode=subtarget.ieee_mode,
            sgpr_spills=function.spills[0],
            vgpr_spills=function.spills[1],
            occupancy=min(subtarget.chip.waves_for_vgprs(vgprs, subtarget.wave_size), waves_for_lds(function)),
            properties=launch.properties,
        )
