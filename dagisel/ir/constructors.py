"""Turns @llvm.global_ctors and @llvm.global_dtors into arrays, and adds the kernels by which a runtime runs them.

They are as llc makes them: weak, and each walks the array that a linker joins from all objects, so any one may be kept.
Constructors run from the lowest priority up, and destructors the other way.
"""

from typing import Final

from dagisel.ir import types
from dagisel.ir.model import Function, Global, Module, Value
from dagisel.ir.reader import read_definitions
from dagisel.ir.types import FLAT, GLOBAL

_DEFAULT_PRIORITY: Final = 65535
_BOUND: Final = "@{} = external hidden addrspace(1) constant [0 x ptr]"
_KERNEL: Final = """define weak_odr amdgpu_kernel void @amdgcn.device.{kind}() {{
entry:
  br label %test
test:
  %at = phi ptr addrspace(1) [ @__{kind}_array_{first}, %entry ], [ %next, %run ]
  %more = icmp ne ptr addrspace(1) %at, @__{kind}_array_{last}
  br i1 %more, label %run, label %done
run:
  %next = getelementptr ptr, ptr addrspace(1) %at, i64 {step}
  %function = load ptr, ptr addrspace(1) {lower}, align 8
  call void %function()
  br label %test
done:
  ret void
}}"""
_WALKS: Final = {
    "init": {"first": "start", "last": "end", "step": "1", "lower": "%at"},
    "fini": {"first": "end", "last": "start", "step": "-1", "lower": "%next"},
}


def add_constructors(module: Module) -> None:
    for kind, name in (("init", "llvm.global_ctors"), ("fini", "llvm.global_dtors")):
        listed = module.globals.get(name)
        by_priority: dict[int, list[Value]] = {}
        for entry in listed.initializer.args if listed and listed.initializer else ():
            if not entry.args or entry.args[1].op == "const":  # a null ends the list
                break
            by_priority.setdefault(min(entry.args[0].number, _DEFAULT_PRIORITY), []).append(entry.args[1])
        for priority, functions in by_priority.items():
            _add_array(module, f".{kind}_array" + f".{priority}" * (priority != _DEFAULT_PRIORITY), functions)
        if by_priority and f"amdgcn.device.{kind}" not in module.globals:
            first = next(iter(by_priority.values()))[0]
            _add_kernel(module, kind, first.function if isinstance(first, Global) else None)


def _add_array(module: Module, section: str, functions: list[Value]) -> None:
    name = f"__own{section}"
    while name in module.globals:
        name += "_"
    array = module.globals[name] = Global(name)
    array.type, array.linkage, array.section, array.align = types.pointer(GLOBAL), "internal", section, 8
    array.content = types.array(len(functions), types.pointer(FLAT))
    array.initializer = Value("aggregate", array.content, functions)


def _add_kernel(module: Module, kind: str, callee: Function | None) -> None:
    bounds = [_BOUND.format(f"__{kind}_array_{end}") for end in ("start", "end")]
    read_definitions(module, "\n".join([*bounds, _KERNEL.format(kind=kind, **_WALKS[kind])]))
    module.functions[-1].attributes.update({"amdgpu-flat-work-group-size": "1,1", f"device-{kind}": ""})
    # Its callees may have been compiled for a chip or a wave size that only their attributes name.
    for key in ("target-cpu", "target-features"):
        if callee is not None and key in callee.attributes:
            module.functions[-1].attributes[key] = callee.attributes[key]
