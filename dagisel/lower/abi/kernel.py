"""How a kernel starts: which registers the launch fills, and where its arguments lie."""

from typing import Final

from dagisel.ir.model import Function, Module, Value
from dagisel.ir.types import LOCAL, Type, align_up
from dagisel.lower.abi.metadata import Entry, describe_argument, opencl_qualifiers
from dagisel.mir.abi import user_sgpr_count
from dagisel.prepare.linkage import Linkage
from dagisel.target.subtarget import Subtarget

HIDDEN_BYTES: Final = 256
_MESA_HIDDEN_BYTES: Final = 16
# Name, offset, size, and the attribute that promises it is unused.
_HIDDEN: Final = (
    *[(f"block_count_{axis}", 4 * at, 4, "") for at, axis in enumerate("xyz")],
    *[(f"group_size_{axis}", 12 + 2 * at, 2, "") for at, axis in enumerate("xyz")],
    *[(f"remainder_{axis}", 18 + 2 * at, 2, "") for at, axis in enumerate("xyz")],
    *[(f"global_offset_{axis}", 40 + 8 * at, 8, "") for at, axis in enumerate("xyz")],
    ("grid_dims", 64, 2, ""),
    ("printf_buffer", 72, 8, "printf"),
    ("hostcall_buffer", 80, 8, "amdgpu-no-hostcall-ptr"),
    ("multigrid_sync_arg", 88, 8, "amdgpu-no-multigrid-sync-arg"),
    ("heap_v1", 96, 8, "amdgpu-no-heap-ptr"),
    ("default_queue", 104, 8, "amdgpu-no-default-queue"),
    ("completion_action", 112, 8, "amdgpu-no-completion-action"),
    ("dynamic_lds_size", 120, 4, "dynamic-lds"),
    ("queue_ptr", 200, 8, "amdgpu-no-queue-ptr"),
)
# Those of code object v4, where one that is unused keeps its place as "none". printf's buffer replaces hostcall's.
_HIDDEN_V4: Final = (
    *[(f"global_offset_{axis}", "") for axis in "xyz"],
    ("hostcall_buffer", "amdgpu-no-hostcall-ptr"),
    ("default_queue", "amdgpu-no-default-queue"),
    ("completion_action", "amdgpu-no-completion-action"),
    ("multigrid_sync_arg", "amdgpu-no-multigrid-sync-arg"),
)


def _stored_as(argument: Value) -> tuple[Type, int]:
    attributes = argument.attributes[0]
    if "byref" in attributes.words and attributes.pointee is not None:
        return attributes.pointee, attributes.align or attributes.pointee.align
    return argument.type, argument.type.align


class KernelLayout:
    def __init__(
        self, module: Module, function: Function, subtarget: Subtarget, linkage: Linkage, version: int
    ) -> None:
        """`version` is the code object's."""
        self.version = version
        self.module = module
        self.function = function
        self.linkage = linkage
        inputs = linkage.inputs[function]
        self.offsets = []
        self.align = 4
        end = 0
        for argument in function.args:
            type, align = _stored_as(argument)
            self.offsets.append(align_up(end, align) + subtarget.kernarg_start)
            end = align_up(end, align) + type.size
            self.align = max(self.align, align)
        hidden_align = 8 if subtarget.is_hsa else 4
        self.hidden_offset = align_up(end, hidden_align) + subtarget.kernarg_start
        self.has_hidden = "implicitarg-ptr" in inputs or "amdgpu-no-implicitarg-ptr" not in function.attributes
        self.hidden_bytes = HIDDEN_BYTES if version > 4 else 8 * len(_HIDDEN_V4)
        if subtarget.system == "mesa3d":
            self.hidden_bytes = _MESA_HIDDEN_BYTES
        stated = function.attributes.get("amdgpu-implicitarg-num-bytes", "")
        if stated.isdecimal() and int(stated) < self.hidden_bytes:
            self.hidden_bytes = int(stated)
            self.has_hidden = self.has_hidden and self.hidden_bytes > 0
        end = self.hidden_offset + self.hidden_bytes if self.has_hidden else end + subtarget.kernarg_start
        self.size = align_up(end, 4)
        if self.has_hidden:
            self.align = max(self.align, hidden_align)

        wanted = {"kernarg-segment-ptr", *inputs} if self.size else inputs
        self.user_sgprs: list[str] = [
            name for name in ("dispatch-ptr", "queue-ptr", "kernarg-segment-ptr", "dispatch-id") if name in wanted
        ]
        self.workgroup_ids = (True, "workgroup-id-y" in inputs, "workgroup-id-z" in inputs)
        used_axes = [at for at in (1, 2) if f"workitem-id-{'xyz'[at]}" in inputs and subtarget.id_limits[at] > 1]
        self.workitem_ids = max(used_axes, default=0)
        self.user_sgpr_count = user_sgpr_count(len(self.user_sgprs), sum(self.workgroup_ids), subtarget)
        self.registers = {name: 2 * at for at, name in enumerate(self.user_sgprs)}
        enabled = [axis for axis, on in zip("xyz", self.workgroup_ids, strict=True) if on]
        self.registers.update({f"workgroup-id-{axis}": self.user_sgpr_count + at for at, axis in enumerate(enabled)})

    def metadata(self) -> list[Entry]:
        """The note's entry for each argument, the hidden ones too."""
        described = zip(self.function.args, self.offsets, opencl_qualifiers(self.module, self.function), strict=True)
        entries = [
            describe_argument(argument, _stored_as(argument)[0], offset, opencl)
            for argument, offset, opencl in described
        ]
        for name, offset, size in self._hidden() if self.has_hidden else ():
            if offset + size <= self.hidden_bytes:
                entries.append({".offset": self.hidden_offset + offset, ".size": size, ".value_kind": f"hidden_{name}"})
        return entries

    def _hidden(self) -> list[tuple[str, int, int]]:
        unused = set(self.function.attributes) - {""}
        if self.version == 4:
            names = ["none" if promise in unused else name for name, promise in _HIDDEN_V4]
            names[3] = "printf_buffer" if self.module.has_printf else names[3]
            return [(name, 8 * at, 8) for at, name in enumerate(names)]
        unused.update([] if self.module.has_printf else ["printf"])
        takes_lds = any(argument.type.space == LOCAL for argument in self.function.args)
        unused.update([] if takes_lds or self.function in self.linkage.lds.has_dynamic else ["dynamic-lds"])
        return [(name, offset, size) for name, offset, size, promise in _HIDDEN if promise not in unused]
