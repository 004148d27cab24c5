"""What the runtime and the hardware set up for a launch: buffers, kernel arguments, and each wave's first registers."""

import struct
from collections.abc import Iterator
from itertools import product
from math import prod
from typing import Final

import numpy as np

from dagisel.errors import DagiselError
from dagisel.isa.inst import EXEC, TTMP
from dagisel.loader.code_object import Argument, CodeObject
from dagisel.sim.lanes import WORD
from dagisel.sim.launch import Buffer, Case, LdsPointer
from dagisel.sim.memory import GlobalMemory, Region
from dagisel.sim.program import Program
from dagisel.sim.step import DX10_CLAMP, IEEE
from dagisel.sim.wave import Wave, Workgroup
from dagisel.target.chips import MAX_LDS_BYTES

DYNAMIC_STACK_BYTES: Final = 16384  # for each lane, where the code object does not know how much it needs
MAX_SCRATCH_BYTES: Final = 1 << 18  # for each lane
MAX_KERNARG_BYTES: Final = 1 << 20
MAX_WAVES: Final = 1 << 17

_DISPATCH_PACKET: Final = struct.Struct("<HHHHHxxIIIIIQQ16x")
_KERNEL_DISPATCH: Final = 2
_QUEUE_BYTES: Final = 256


class Dispatch:
    def __init__(self, case: Case, code: CodeObject, withhold: bool) -> None:
        if not code.is_linked:
            raise DagiselError("a relocatable object cannot be run: link it into a code object", code.file)
        self.case = case
        self.withhold = withhold
        self.kernel = code.kernel(case.kernel)
        self.memory = GlobalMemory()
        descriptor = self.kernel.descriptor
        self.program = Program(code, descriptor.wave_size, descriptor.vgprs, self.memory)
        self.wave_count = -(-prod(case.block) // descriptor.wave_size)  # in a workgroup
        has_pointers = any(isinstance(argument, LdsPointer) for argument in case.args)
        self.dynamic_lds_start = descriptor.lds_bytes + 15 & -16 if has_pointers else descriptor.lds_bytes
        self.lds_bytes = self.dynamic_lds_start + case.dynamic_lds
        self.scratch_bytes = descriptor.scratch_bytes + DYNAMIC_STACK_BYTES * descriptor.dynamic_stack
        self._check_limits()
        self.buffers = {name: self._add(f"buffer {name}", data.tobytes(), True) for name, data in case.buffers.items()}
        self._user_sgprs = self._make_user_sgprs()
        self._no_scratch = Region("scratch", 0, descriptor.wave_size)

    def _refuse(self, message: str) -> DagiselError:
        return DagiselError(message, self.case.file)

    def _check_limits(self) -> None:
        kernel, block = self.kernel, self.case.block
        for what, size, limit in (
            ("bytes of LDS", self.lds_bytes, MAX_LDS_BYTES),
            ("bytes of scratch for each lane", self.scratch_bytes, MAX_SCRATCH_BYTES),
            ("bytes of arguments", kernel.descriptor.kernarg_bytes, MAX_KERNARG_BYTES),
            ("waves", prod(self.case.grid) * self.wave_count, MAX_WAVES),
        ):
            if size > limit:
                raise self._refuse(f"{kernel.name} needs {size} {what}; the limit is {limit}")
        largest = kernel.metadata.get(".max_flat_workgroup_size")
        if isinstance(largest, int) and prod(block) > largest:
            raise self._refuse(f"the block has {prod(block)} work-items, but {kernel.name} allows at most {largest}")
        required = kernel.metadata.get(".reqd_workgroup_size")
        if required and required != list(block):
            raise self._refuse(f"the block is {list(block)}, but {kernel.name} requires {required}")

    def _add(self, name: str, contents: bytes, is_buffer: bool = False) -> Region:
        region = Region(name, len(contents))
        region.fill(0, contents)
        region.writable = region.refuses_marks = is_buffer
        self.memory.add(region, straddle=is_buffer)
        return region

    def _make_user_sgprs(self) -> list[int]:
        case, descriptor = self.case, self.kernel.descriptor
        axes = max([1] + [axis + 1 for axis in range(3) if case.grid[axis] * case.block[axis] > 1])
        queue = self._add("the queue", bytes(_QUEUE_BYTES)).base if self._wants_queue() else 0
        hidden = {"hidden_grid_dims": axes, "hidden_dynamic_lds_size": case.dynamic_lds, "hidden_queue_ptr": queue}
        for axis, groups, size in zip("xyz", case.grid, case.block, strict=True):
            hidden |= {f"hidden_block_count_{axis}": groups, f"hidden_group_size_{axis}": size}
        kernarg = self._make_kernarg(hidden)
        values = {"kernarg_segment_ptr": kernarg, "queue_ptr": queue, "private_segment_size": self.scratch_bytes}
        if "dispatch_ptr" in descriptor.user_sgprs:
            sizes = (groups * size for groups, size in zip(case.grid, case.block, strict=True))
            handle = self.program.base + self.kernel.descriptor_symbol.value & (1 << 64) - 1
            fields = (_KERNEL_DISPATCH, axes, *case.block, *sizes, self.scratch_bytes, self.lds_bytes, handle, kernarg)
            values["dispatch_ptr"] = self._add("the dispatch packet", _DISPATCH_PACKET.pack(*fields)).base
        sgprs = descriptor.user_sgprs.items()
        return [values.get(name, 0) >> 32 * word & WORD for name, size in sgprs for word in range(size)]

    def _wants_queue(self) -> bool:
        hidden = any(argument.kind == "hidden_queue_ptr" for argument in self.kernel.arguments)
        return hidden or "queue_ptr" in self.kernel.descriptor.user_sgprs

    def _make_kernarg(self, hidden: dict[str, int]) -> int:
        """Padding, and hidden arguments that the metadata does not list, stay never-set."""
        kernel = self.kernel
        explicit = [argument for argument in kernel.arguments if not argument.is_hidden]
        if len(explicit) != len(self.case.args):
            raise self._refuse(f"{kernel.name} takes {len(explicit)} arguments, but {len(self.case.args)} are given")
        region = Region("the kernel arguments", kernel.descriptor.kernarg_bytes + 15 & -16)
        region.writable = False
        for argument in kernel.arguments:
            if min(argument.offset, argument.size) < 0 or argument.offset + argument.size > region.size:
                raise self.program.code.malformed(f"an argument of {kernel.name} lies outside its kernarg segment")
            if argument.is_hidden and argument.kind != "hidden_none":
                value = hidden.get(argument.kind, 0) % (1 << 8 * argument.size)
                region.fill(argument.offset, value.to_bytes(argument.size, "little"))
        for number, argument in enumerate(explicit):
            region.fill(argument.offset, self._argument_bytes(number, argument))
        return self.memory.add(region)

    def _argument_bytes(self, number: int, argument: Argument) -> bytes:
        given = self.case.args[number]
        if isinstance(given, Buffer):
            given = self.buffers[given.name].base.to_bytes(8, "little")
        elif isinstance(given, LdsPointer):
            given = (self.dynamic_lds_start + given.offset).to_bytes(4, "little")
        if len(given) != argument.size:
            raise self._refuse(f"args[{number}] has {len(given)} bytes, but {self.kernel.name} takes {argument.size}")
        return given

    def workgroups(self) -> Iterator[list[Wave]]:
        grid = self.case.grid
        for z, y in product(range(grid[2]), range(grid[1])):
            for x in range(grid[0]):
                group = Workgroup((x, y, z), self.wave_count, self.memory, Region("LDS", self.lds_bytes))
                yield [self._make_wave(group, number) for number in range(self.wave_count)]

    def _make_wave(self, group: Workgroup, number: int) -> Wave:
        descriptor, features = self.kernel.descriptor, self.program.code.chip.features
        size = descriptor.wave_size
        has_scratch = descriptor.scratch_enabled and self.scratch_bytes
        scratch = Region("scratch", self.scratch_bytes + 3 & -4, size) if has_scratch else self._no_scratch
        wave = Wave(group, number, size, scratch, self.withhold)
        wave.pc = self.program.base + self.kernel.entry
        wave.mode = descriptor.float_mode
        if "ieee_mode" in features:
            wave.mode |= DX10_CLAMP * descriptor.dx10_clamp | IEEE * descriptor.ieee_mode
        lanes = (1 << min(size, prod(self.case.block) - number * size)) - 1
        wave.set_scalars(EXEC, [lanes & WORD, lanes >> 32])
        wave.sync_exec()
        wave.set_scalars(0, self._user_sgprs)
        x, y, z = group.id
        if "ttmp_workgroup_ids" in features:
            wave.set_scalars(TTMP + 7, [y | z << 16, number << 25, x])
        else:
            info = (number == 0) << 31 | number << 20 | self.wave_count
            system = {"workgroup_id_x": x, "workgroup_id_y": y, "workgroup_id_z": z, "workgroup_info": info}
            wave.set_scalars(descriptor.user_sgpr_count, [system[name] for name in descriptor.system_sgprs])
        width, height, _ = self.case.block
        item = np.arange(number * size, (number + 1) * size, dtype=np.uint32)
        ids = item % width | item // width % height << 10 | item // (width * height) << 20
        wave.set_vectors([0], (ids & (1 << 10 * (min(descriptor.workitem_ids, 2) + 1)) - 1)[None], None, lanes)
        return wave
