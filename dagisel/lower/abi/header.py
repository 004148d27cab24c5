"""All that machine IR must know of a function besides its code, so that nothing after selection reads the IR."""

from dagisel.ir.types import LOCAL, VOID
from dagisel.lower.abi.kernel import KernelLayout
from dagisel.lower.abi.metadata import kernel_properties
from dagisel.lower.context import Context
from dagisel.lower.variables import symbol_of
from dagisel.mir.model import MachineFunction


def empty_function(context: Context, layout: KernelLayout | None) -> MachineFunction:
    function, calls = context.function, context.linkage.calls
    machine = MachineFunction(symbol_of(function.symbol), function.convention, context.subtarget, context.frame)
    machine.has_results = function.result is not VOID
    machine.callees = [callee.name for callee in calls.callees[function]]
    machine.calls_unknown = function in calls.calls_unknown
    machine.address_taken = function in calls.address_taken
    if layout is not None:
        launch = machine.launch
        launch.arguments = layout.metadata()
        launch.kernarg_bytes, launch.kernarg_align = layout.size, layout.align
        launch.lds_bytes = context.linkage.lds.bytes.get(function, 0)
        if function in context.linkage.lds.has_dynamic or any(arg.type.space == LOCAL for arg in function.args):
            context.subtarget.mode_is_open = False  # it is not known how many workgroups fit
        launch.user_sgprs = [name.replace("-", "_") for name in layout.user_sgprs]
        launch.workgroup_ids = [axis for axis, on in zip("xyz", layout.workgroup_ids, strict=True) if on]
        launch.workitem_ids = layout.workitem_ids
        launch.uniform_workgroups = function.attributes.get("uniform-work-group-size") in ("true", "")
        launch.properties = kernel_properties(context.module, function)
    return machine
