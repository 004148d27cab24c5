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


class Resources:
    """Each fact about the callees is gathered once, for all kernels."""

    def __init__(self, finished: dict[Function, Finished], linkage: Linkage) -> None:
        self.finished = finished
        self.linkage = linkage
        calls = linkage.calls
        self.registers = calls.gather({function: own.registers for function, own in finished.items()})
        self.wave_sizes = calls.gather({function: own.subtarget.wave_size for function, own in finished.items()})
        self.calls_unknown = calls.gather(dict.fromkeys(calls.calls_unknown, 1))
        unbounded = [function for function, own in finished.items() if own.frame.is_dynamic]
        self.is_unbounded = calls.gather(dict.fromkeys([*unbounded, *calls.recursive, *calls.calls_unknown], 1))
        self.depths: dict[Function, int] = {}  # of the stack, by direct calls that do not recur
        for function in calls.callees_first:
            if function in finished:
                frame = finished[function].frame
                below = [self.depths.get(callee, 0) for callee in calls.callees[function]]
                self.depths[function] = frame.size + max([frame.outgoing, *below])
        self.unknown_depth = max([self.depths.get(function, 0) for function in calls.address_taken], default=0)

    def describe_kernel(self, function: Function) -> program.Kernel:
        own = self.finished[function]
        subtarget, layout = own.subtarget, own.layout
        assert layout is not None
        if self.wave_sizes[function] != subtarget.wave_size:
            others = [
                callee for callee, entry in self.finished.items() if entry.subtarget.wave_size != subtarget.wave_size
            ]
            reached = self.linkage.calls.gather({callee: 1 << at for at, callee in enumerate(others)})[function]
            raise Unsupported(f"it calls @{others[reached.bit_length() - 1].name}, which has another wave size")
        registers = self.registers[function]
        vgprs = max((registers >> VGPR).bit_length(), 1)
        sgprs = max((registers & (1 << MAX_SGPRS) - 1).bit_length(), layout.user_sgpr_count + sum(layout.workgroup_ids))
        scratch = self.depths[function]
        calls_unknown = self.calls_unknown[function] != 0
        if calls_unknown:
            vgprs, sgprs = max(vgprs, subtarget.vgpr_limit), MAX_SGPRS
            scratch += self.unknown_depth
        if scratch > (limit := subtarget.chip.max_scratch_bytes(subtarget.wave_size)):
            raise Unsupported(f"it needs {scratch} bytes of scratch for each lane; the chip has {limit}")
        lds = self.linkage.lds.bytes.get(function, 0)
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
            scratch_bytes=scratch,
            dynamic_stack=self.is_unbounded[function] != 0,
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
