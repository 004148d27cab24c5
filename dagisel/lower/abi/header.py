"""All that machine IR must know of a function besides its code, so that nothing after selection reads the IR."""

from dagisel.analysis.ranges import KnownBits
from dagisel.ir.model import Global
from dagisel.ir.types import LOCAL, VOID
from dagisel.lower.abi.kernel import KernelLayout
from dagisel.lower.abi.metadata import kernel_properties
from dagisel.lower.context import Context
from dagisel.lower.variables import symbol_of
from dagisel.mir.model import MachineFunction
from dagisel.target.chips import MAX_LDS_BYTES


def empty_function(context: Context, layout: KernelLayout | None) -> MachineFunction:
    function, calls = context.function, context.linkage.calls
    machine = MachineFunction(symbol_of(function.symbol), function.convention, context.subtarget, context.frame)
    machine.has_results = function.result is not VOID
    machine.is_graphics = context.is_graphics
    machine.callees = [callee.name for callee in calls.callees[function]]
    machine.calls_unknown = function in calls.calls_unknown
    machine.address_taken = function in calls.escaping
    launch = machine.launch = context.launch
    launch.lds_bytes = context.linkage.lds.bytes.get(function, 0)
    if layout is not None:
        launch.arguments = layout.metadata()
        launch.kernarg_bytes, launch.kernarg_align = layout.size, layout.align
        if function in context.linkage.lds.has_dynamic or any(arg.type.space == LOCAL for arg in function.args):
            launch.lds_reach = _lds_reach(context)
        launch.user_sgprs = [name.replace("-", "_") for name in layout.user_sgprs]
        launch.workgroup_ids = [axis for axis, on in zip("xyz", layout.workgroup_ids, strict=True) if on]
        launch.workitem_ids = layout.workitem_ids
        launch.uniform_workgroups = function.attributes.get("uniform-work-group-size") in ("true", "")
        launch.properties = kernel_properties(context.module, function)
    return machine


def _lds_reach(context: Context) -> int:
    """The end of the highest access, by the known bits of its indices."""
    function = context.function
    known = KnownBits(function, context.subtarget)
    reach = 1
    for inst in [inst for block in function.blocks for inst in block.insts if inst.args]:
        pointer = inst.args[0]
        if pointer.type.space != LOCAL or inst.op == "getelementptr":
            continue
        end = inst.args[1].type.store_size if inst.op == "store" else inst.type.store_size
        while pointer.op == "getelementptr":
            indices = zip(pointer.args[1:], pointer.numbers, strict=True)
            end += pointer.number + sum([known.of(index) * stride for index, stride in indices])
            pointer = pointer.args[0]
        start = context.linkage.lds.address(function, pointer) if isinstance(pointer, Global) else None
        if not isinstance(start, int) or inst.op not in ("load", "store", "atomicrmw") or start + end > MAX_LDS_BYTES:
            return MAX_LDS_BYTES
        reach = max(reach, start + end)
    return reach
