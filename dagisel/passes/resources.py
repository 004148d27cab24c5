"""What a kernel needs to be launched: the registers, stack and LDS of all that it may call."""

from typing import Final

from dagisel.emit import program
from dagisel.ir.model import Function, Unsupported
from dagisel.isa.inst import VCC, VGPR
from dagisel.lower.kernel import KernelLayout
from dagisel.mir.model import MachineFunction, MachineInst
from dagisel.passes.variables import symbol_of
from dagisel.prepare.linkage import Linkage
from dagisel.target.chips import MAX_LDS_BYTES, MAX_SGPRS, MAX_WAVES_PER_SIMD

_USER_SGPRS: Final = {
    "dispatch-ptr": "dispatch_ptr", "queue-ptr": "queue_ptr", "kernarg-segment-ptr": "kernarg_segment_ptr",
    "dispatch-id": "dispatch_id",
}  # fmt: skip


class Finished:
    """What is kept of a compiled function."""

    def __init__(self, machine: MachineFunction, layout: KernelLayout | None) -> None:
        function = machine.function
        self.subtarget = machine.subtarget
        self.layout = layout
        self.frame = machine.frame
        self.spills = machine.spills
        self.code = program.Function(
            symbol_of(function.symbol), machine.labels, self.subtarget.wave_size, function.is_entry
        )
        self.registers = machine.named & (1 << VGPR + self.subtarget.vgpr_limit) - 1
        for label in machine.labels:
            for inst in label.insts:
                assert isinstance(inst, MachineInst)
                self.registers |= inst.reads | inst.writes


def describe_kernel(function: Function, finished: dict[Function, Finished], linkage: Linkage) -> program.Kernel:
    own = finished[function]
    subtarget, layout = own.subtarget, own.layout
    assert layout is not None
    reached = linkage.reachable(function)
    registers = 0
    for callee in reached:
        registers |= finished[callee].registers
        if finished[callee].subtarget.wave_size != subtarget.wave_size:
            raise Unsupported(f"it calls @{callee.name}, which has another wave size")
    vgprs = max((registers >> VGPR).bit_length(), 1)
    sgprs = max((registers & (1 << MAX_SGPRS) - 1).bit_length(), layout.user_sgpr_count + sum(layout.workgroup_ids))
    calls_unknown = any(callee in linkage.calls_unknown for callee in reached)
    if calls_unknown:
        vgprs, sgprs = max(vgprs, subtarget.vgpr_limit), MAX_SGPRS
    depths: dict[Function, int] = {}
    is_dynamic = _measure_stack(function, finished, linkage, depths) or calls_unknown
    if calls_unknown:
        for callee in reached:
            _measure_stack(callee, finished, linkage, depths)
        depths[function] += max([depths[callee] for callee in reached[1:]], default=0)
    if depths[function] > (limit := subtarget.chip.max_scratch_bytes(subtarget.wave_size)):
        raise Unsupported(f"it needs {depths[function]} bytes of scratch for each lane; the chip has {limit}")
    lds = linkage.lds_bytes.get(function, 0)
    simds = subtarget.simds
    waves = -(-subtarget.max_workgroup_size // subtarget.wave_size)
    by_lds = (
        max(1, MAX_LDS_BYTES * simds // 2 // (-(-lds // 512) * 512) * waves // simds) if lds else MAX_WAVES_PER_SIMD
    )
    return program.Kernel(
        arguments=layout.metadata(),
        kernarg_bytes=layout.size,
        kernarg_align=layout.align,
        lds_bytes=lds,
        scratch_bytes=depths[function],
        dynamic_stack=is_dynamic,
        vgprs=vgprs,
        sgprs=sgprs,
        uses_vcc=registers >> VCC & 3 != 0 or calls_unknown,
        user_sgprs=[_USER_SGPRS[name] for name in layout.user_sgprs],
        user_sgpr_count=layout.user_sgpr_count,
        workgroup_ids=layout.workgroup_ids,
        workitem_ids=layout.workitem_ids,
        max_workgroup_size=subtarget.max_workgroup_size,
        required_workgroup_size=subtarget.required_size,
        uniform_workgroups=function.attributes.get("uniform-work-group-size") == "true",
        cu_mode=subtarget.cu_mode,
        denormals_f32=subtarget.denormals_f32,
        denormals_f16_f64=subtarget.denormals_f16_f64,
        ieee_mode=subtarget.ieee_mode,
        sgpr_spills=own.spills[0],
        vgpr_spills=own.spills[1],
        occupancy=min(subtarget.chip.waves_for_vgprs(vgprs, subtarget.wave_size), by_lds),
    )


def _measure_stack(
    root: Function, finished: dict[Function, Finished], linkage: Linkage, depths: dict[Function, int]
) -> bool:
    """Fills in each function's deepest stack. Says whether recursion or a dynamic alloca leaves it unbounded."""
    unbounded = False
    path = {root: list(linkage.callees[root])}
    while path:
        function = next(reversed(path))
        if path[function]:
            callee = path[function].pop()
            unbounded |= callee in path
            if callee not in depths and callee not in path:
                path[callee] = list(linkage.callees[callee])
            continue
        del path[function]
        frame = finished[function].frame
        unbounded |= frame.is_dynamic
        depths[function] = frame.size + max(
            [frame.outgoing] + [depths.get(callee, 0) for callee in linkage.callees[function]]
        )
    return unbounded
