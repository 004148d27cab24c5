"""What functions need from each other: the call graph, the launch inputs that they use, and LDS addresses."""

import re
from functools import cache
from typing import Final

from dagisel.analysis.call_graph import CallGraph, defined_function
from dagisel.host import NO_FORK
from dagisel.ir.model import Function, Global, Module, Unsupported, Value
from dagisel.prepare.call_sites import agree_with_callees
from dagisel.prepare.lds import LdsLayout

# Named as in the "amdgpu-no-..." attributes.
INPUTS: Final = (
    "dispatch-ptr", "queue-ptr", "implicitarg-ptr", "dispatch-id", "workgroup-id-x", "workgroup-id-y",
    "workgroup-id-z", "workitem-id-x", "workitem-id-y", "workitem-id-z",
)  # fmt: skip
KERNEL_ID: Final = "lds-kernel-id"  # an input that the kernel makes itself: its row in the tables of LDS addresses


@cache
def input_of(intrinsic: str) -> str:
    return "-".join(word for word in intrinsic.split(".")[1:] if not re.fullmatch(r"[pi]\d+", word))


def _settle_calls(module: Module) -> None:
    """Leaves only calls with a fixed list of arguments, passed as the callee takes them. The rare steps load late."""
    ops = {op for function in module.functions for op in function.ops}
    if any(op.startswith(("variadic", "va_")) for op in ops) or any(each.variadic for each in module.functions):
        with NO_FORK:
            from dagisel.prepare.variadics import lower_variadics

        lower_variadics(module)
    for function in module.functions:
        agree_with_callees(function)
    if ("call" in ops or not all(each.is_kernel for each in module.functions)) and " byval(" in module.text:
        with NO_FORK:
            from dagisel.prepare.by_value import move_copies_to_private

        move_copies_to_private(module)


def _share_definitions(module: Module) -> None:
    """Puts the symbols and macros of module-level assembly before each statement that names one."""
    with NO_FORK:
        from dagisel.errors import AssemblyError
        from dagisel.isa.directives import NAME, Expander

    expander = Expander()
    try:
        expander.expand(module.assembly)
    except AssemblyError as error:
        raise Unsupported(f"line {expander.number} of the module-level assembly: {error.message}") from None
    names, definitions = {*expander.symbols, *expander.macros}, expander.definitions().replace("$", "$$")
    for inst in [inst for function in module.functions for block in function.blocks for inst in block.insts]:
        if inst.op == "asm" and not names.isdisjoint(re.findall(NAME, inst.text)):
            inst.text = definitions + inst.text


class Linkage:
    def __init__(self, module: Module) -> None:
        if module.assembly:
            _share_definitions(module)
        _settle_calls(module)
        self.calls = CallGraph(module)
        self.lds = LdsLayout(module, self.calls)
        own = {function: self._own_inputs(function) for function in module.functions}
        used = self.calls.gather(own, directly=True)
        askers = [function for function in module.functions if "amdgcn.lds.kernel.id" in function.ops]
        if askers:
            self._number_kernels_as_written(module)
        reads_table = self.calls.gather(dict.fromkeys(self.lds.table_readers + askers, 1))
        self.inputs: dict[Function, set[str]] = {}  # those that it or its callees use
        for function in module.functions:
            self.inputs[function] = {name for at, name in enumerate(INPUTS) if used[function] >> at & 1}
            self.inputs[function].update([KERNEL_ID] if reads_table[function] else [])

    def _number_kernels_as_written(self, module: Module) -> None:
        if self.lds.table_readers:
            raise Unsupported("llvm.amdgcn.lds.kernel.id is not supported where LDS addresses differ between kernels")
        for function in module.functions:
            number = re.search(r"i32 (-?\d+)", module.attached(function.metadata, "llvm.amdgcn.lds.kernel.id"))
            self.lds.kernel_ids[function] = int(number[1]) if number else 0

    def _own_inputs(self, function: Function) -> int:
        """A bit for each of INPUTS that it reads, or must hand to a callee that is not known."""
        names = {input_of(op) for op in function.ops if op.startswith("amdgcn.") and ("id" in op or "ptr" in op)}
        for callee in self.calls.calls_unknown.get(function, []):
            promises = function.attributes | _promises(callee)
            names.update([name for name in INPUTS if f"amdgpu-no-{name}" not in promises])
        return sum([1 << at for at, name in enumerate(INPUTS) if name in names])

    def inputs_of_callee(self, caller: Function, callee: Value) -> list[str]:
        if (function := defined_function(callee)) is not None:
            return [name for name in (*INPUTS, KERNEL_ID) if name in self.inputs[function]]
        # The caller's own promise about the kernel's number was made before any table existed.
        promises = _promises(callee)
        names = [name for name in INPUTS if f"amdgpu-no-{name}" not in caller.attributes]
        names += [KERNEL_ID] if KERNEL_ID in self.inputs[caller] else []
        return [name for name in names if f"amdgpu-no-{name}" not in promises]


def _promises(callee: Value) -> dict[str, str]:
    return callee.function.attributes if isinstance(callee, Global) and callee.function else {}
