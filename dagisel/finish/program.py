"""Gathers the finished functions and the module's variables into a program, with each kernel's resources."""

from typing import Final

from dagisel.emit import program
from dagisel.ir.edit import constant
from dagisel.ir.model import Function, Global, Module, Unsupported, Value
from dagisel.ir.types import LOCAL, PRIVATE, VECTOR
from dagisel.isa.inst import VCC, VGPR
from dagisel.lower.kernel import KernelLayout
from dagisel.machine.model import MachineFunction, MachineInst
from dagisel.prepare.linkage import Linkage
from dagisel.target.chips import MAX_LDS_BYTES, MAX_SGPRS, MAX_WAVES_PER_SIMD

_MAX_DATA_BYTES: Final = 1 << 30
_MAX_ZEROED_BYTES: Final = 1 << 40
_MAX_ALIGN: Final = 1 << 24
_USER_SGPRS: Final = {
    "dispatch-ptr": "dispatch_ptr", "queue-ptr": "queue_ptr", "kernarg-segment-ptr": "kernarg_segment_ptr",
    "dispatch-id": "dispatch_id",
}  # fmt: skip


def symbol_of(value: Global) -> program.Symbol:
    is_weak = value.linkage.startswith(("weak", "linkonce", "extern_weak", "common"))
    return program.Symbol(value.name, "local" if value.is_local else "weak" if is_weak else "global", value.visibility)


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
    simds = 2 if subtarget.cu_mode else 4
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


def add_data(module: Module, result: program.Program) -> None:
    """Variables, aliases, and the symbols that are named but defined elsewhere."""
    named = {symbol for function in module.functions for symbol in function.globals}
    for symbol in module.globals.values():
        if symbol.type.space == LOCAL or symbol.name.startswith("llvm.") or symbol.section == "llvm.metadata":
            if symbol.name in ("llvm.global_ctors", "llvm.global_dtors") and symbol.content.count:
                raise Unsupported(f"@{symbol.name} is not supported: nothing would run them")
        elif symbol.text == "alias":
            if not isinstance(symbol.initializer, Global):
                raise Unsupported(f"the alias @{symbol.name} of a constant expression is not supported")
            named.add(symbol.initializer)
            result.aliases.append((symbol_of(symbol), symbol.initializer.name))
        elif symbol.initializer is not None and symbol.linkage != "available_externally":
            variable = program.Variable(
                symbol_of(symbol), symbol.content.size, max(symbol.align, 4), symbol.constant, b""
            )
            has_data = symbol.initializer.op not in ("zero", "undef")
            if variable.align > _MAX_ALIGN or variable.size > _MAX_DATA_BYTES and (has_data or variable.constant):
                raise Unsupported(f"@{symbol.name} is too large: the limits are 1 GiB of data and alignment to 16 MiB")
            if variable.size > _MAX_ZEROED_BYTES:
                raise Unsupported(f"@{symbol.name} is too large: the limit for a variable of zeros is 1 TiB")
            if has_data:
                data = bytearray(variable.size)
                _write_constant(symbol.initializer, data, 0, variable)
                variable.data = bytes(data) if any(data) or variable.pointers else b""
            named.update(module.globals[name] for _, name, _ in variable.pointers)
            result.variables.append(variable)
    defined = {function.symbol.name for function in result.functions} | {alias.name for alias, _ in result.aliases}
    defined.update(variable.symbol.name for variable in result.variables)
    result.undefined = [
        symbol_of(symbol)
        for symbol in module.globals.values()
        if symbol in named and symbol.name not in defined and symbol.type.space != LOCAL
    ]


def _write_constant(value: Value, data: bytearray, offset: int, variable: program.Variable) -> None:
    type, op = value.type, value.op
    if op == "const":
        data[offset : offset + type.store_size] = value.number.to_bytes(type.store_size, "little")
    elif op == "bytes":
        data[offset : offset + len(value.text)] = value.text.encode("latin-1")
    elif op == "aggregate" and type.kind == VECTOR and type.element.bits % 8:
        bits = sum(member.number << at * type.element.bits for at, member in enumerate(value.args))
        data[offset : offset + type.store_size] = bits.to_bytes(type.store_size, "little")
    elif op == "aggregate":
        for at, member in enumerate(value.args):
            place = at * member.type.store_size if type.kind == VECTOR else type.offset(at)
            _write_constant(member, data, offset + place, variable)
    elif op not in ("zero", "undef"):
        addend = 0
        if op == "addrspacecast" and value.args[0].op in ("const", "zero") and type.bits != value.args[0].type.bits:
            if type.space not in (LOCAL, PRIVATE) or value.args[0].number:
                raise Unsupported(f"the initializer of @{variable.symbol.name} casts a number between address spaces")
            value = constant(type, -1)  # the null pointer there
        while (
            value.op in ("getelementptr", "addrspacecast", "bitcast", "ptrtoint", "inttoptr") and len(value.args) == 1
        ):
            addend += value.number
            value = value.args[0]
        if value.op == "const" and type.bits == value.type.bits:
            data[offset : offset + type.store_size] = (value.number + addend & type.mask).to_bytes(
                type.store_size, "little"
            )
        elif isinstance(value, Global) and type.bits == 64 == value.type.bits:
            variable.pointers.append((offset, value.name, addend))
        else:
            raise Unsupported(f"the initializer of @{variable.symbol.name} has a {op} that the loader cannot work out")
