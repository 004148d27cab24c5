"""The calling conventions: how a function receives its arguments, returns, and calls another."""

from typing import Final

from dagisel.dag.graph import Dag
from dagisel.dag.node import Node
from dagisel.dag.payloads import FixedRegister, Transfer
from dagisel.host import NO_FORK
from dagisel.ir import types
from dagisel.ir.model import MUSTTAIL, UNIFORM, Attributes, Global, Unsupported, Value, convention_in
from dagisel.ir.types import CONSTANT, FLOAT, I32, I64, INTEGER, PRIVATE, VECTOR, VOID, Type
from dagisel.isa.inst import TTMP, VGPR
from dagisel.legalize import parts
from dagisel.legalize.integers import widened
from dagisel.lower.abi.kernel import KernelLayout
from dagisel.lower.abi.tail_calls import calls_in_tail_position
from dagisel.lower.context import Context, plan_frame
from dagisel.lower.memory.accesses import Place
from dagisel.mir.abi import RETURN_ADDRESS, STACK_ADDRESS_BITS, STACK_POINTER
from dagisel.mir.access import Access
from dagisel.prepare.linkage import INPUTS, KERNEL_ID

_PLAIN_CONVENTIONS: Final = ("ccc", "fastcc", "coldcc", "spir_func")
_GFX: Final = "amdgpu_gfx"  # for functions that shaders call: it passes none of the launch's inputs
_SHADERS: Final = ("amdgpu_cs", "amdgpu_ps", "amdgpu_vs", "amdgpu_gs", "amdgpu_hs", "amdgpu_ls", "amdgpu_es")
_DISPATCH_BYTES: Final = 64
_INPUT_REGISTERS: Final = {
    "dispatch-ptr": 4, "queue-ptr": 6, "implicitarg-ptr": 8, "dispatch-id": 10, "workgroup-id-x": 12,
    "workgroup-id-y": 13, "workgroup-id-z": 14, KERNEL_ID: 15,
}  # fmt: skip
_WORKITEM_IDS: Final = VGPR + 31
_MOST_BYVAL_BYTES: Final = 1 << 16
_MOST_RESULT_REGISTERS: Final = 32
_VGPR_LIMITS: Final = ("amdgpu-num-vgpr", "amdgpu-waves-per-eu", "amdgpu-flat-work-group-size")
_SHADER_SGPRS: Final = 44
_SHADER_VGPRS: Final = 136


def _is_split(type: Type) -> bool:
    return type.kind > VECTOR or type.kind == VECTOR and type.element.bits not in (16, 32, 64)


def _piece_types(type: Type) -> list[Type]:
    """The value that each register of an argument holds part of."""
    if _is_split(type):
        return [piece for index in range(type.count) for piece in _piece_types(type.member(index).plain)]
    return [type] * type.dwords


def _to_pieces(dag: Dag, node: Node, attributes: Attributes) -> list[Node]:
    if _is_split(node.type):
        return [piece for member in parts.members(dag, node) for piece in _to_pieces(dag, member, attributes)]
    if node.type.kind == INTEGER and node.type.bits < 32:
        return [
            widened(dag, node, "s" if "signext" in attributes.words else "z" if "zeroext" in attributes.words else "a")
        ]
    return parts.to_dwords(dag, node)


def _from_pieces(dag: Dag, type: Type, pieces: list[Node]) -> Node:
    if _is_split(type):
        return parts.composite(
            dag, type, [_from_pieces(dag, type.member(at).plain, pieces) for at in range(type.count)]
        )
    return parts.from_bits(dag, type, [pieces.pop(0) for _ in range(type.dwords)])


class _Slots:
    """Hands out argument registers, and then stack slots."""

    def __init__(self, sgprs: list[int], vgprs: int) -> None:
        self.sgprs = sgprs
        self.vgprs = list(range(VGPR, VGPR + vgprs))
        self.stack = 0

    def take(self, in_sgpr: bool) -> int:
        """A register's code, or the complement of a stack offset."""
        if in_sgpr and self.sgprs:
            return self.sgprs.pop(0)
        return self.vgprs.pop(0) if self.vgprs else ~self.take_stack(4, 4)

    def take_argument(self, type: Type, attributes: Attributes) -> list[int]:
        """The place of each piece, or the one place of a `byval` copy."""
        if "byval" in attributes.words and attributes.pointee is not None:
            if attributes.pointee.size > _MOST_BYVAL_BYTES:
                raise Unsupported(f"a byval argument of more than {_MOST_BYVAL_BYTES} bytes is not supported")
            return [~self.take_stack(attributes.pointee.size, attributes.align)]
        return [self.take("inreg" in attributes.words) for _ in _piece_types(type.plain)]

    def take_stack(self, size: int, align: int) -> int:
        self.stack = types.align_up(self.stack, max(align, 4)) + types.align_up(size, 4)
        return self.stack - types.align_up(size, 4)


def _call_slots(inputs: list[str]) -> _Slots:
    """`inreg` arguments go around the registers of the inputs that the callee may use."""
    named = [name for name in inputs if name in _INPUT_REGISTERS]
    taken = {_INPUT_REGISTERS[name] + at for name in named for at in range(_input_type(name).dwords)}
    return _Slots([code for code in range(30) if code not in taken], 31)


def _input_type(name: str) -> Type:
    return I32 if "group" in name or name == KERNEL_ID else I64


def _gfx_slots() -> _Slots:
    return _Slots(list(range(4, 30)), 32)


def _returns_in_memory(context: Context, convention: str, type: Type, attributes: Attributes) -> bool:
    """Under amdgpu_gfx a result may take any of the first 136 VGPRs that the function is allowed, as in llc."""
    count = len(_piece_types(type))
    if convention != _GFX:
        return count > _MOST_RESULT_REGISTERS
    if count and "inreg" in attributes.words or count > _SHADER_VGPRS:
        return True
    asked = context.function.attributes.get("amdgpu-num-vgpr", "")
    if count <= _MOST_RESULT_REGISTERS or not asked.isdecimal() or not int(asked):
        return count > context.subtarget.allowed_vgprs
    if "amdgpu-waves-per-eu" in context.function.attributes:  # llc may then ignore the number
        raise context.unsupported("a result of over 32 registers is not supported under two limits on the VGPRs")
    return count > min(int(asked), context.subtarget.allowed_vgprs)


def _reserved_inputs(attributes: dict[str, str], used: list[str]) -> list[str]:
    return [name for name in (*INPUTS, KERNEL_ID) if name in used or f"amdgpu-no-{name}" not in attributes]


def _input(context: Context, code: int, type: Type = I32) -> Node:
    dag = context.dag
    node = dag.unique("input", type, (), dag.varying if code >= VGPR else UNIFORM, dag.function.blocks[0])
    if node.source.op != "argument":
        node.source = dag.none.source  # it belongs to no one instruction
    node.detail = FixedRegister(code)
    return node


def _named_input(context: Context, name: str, code: int) -> None:
    node = context.inputs[name] = _input(context, code, _input_type(name))
    if name.endswith("ptr"):
        node.maybe &= -4


def _stack_access(size: int, align: int = 4) -> Access:
    return Access(PRIVATE, None, size, align)


def _architected_workgroup_ids(context: Context) -> None:
    if "ttmp_workgroup_ids" in context.subtarget.features:
        y_and_z = context.register(TTMP + 7)
        context.inputs["workgroup-id-x"] = context.register(TTMP + 9)
        context.inputs["workgroup-id-y"] = context.dag.binary("and", y_and_z, 0xFFFF)
        context.inputs["workgroup-id-z"] = context.dag.binary("lshr", y_and_z, 16)


def enter_kernel(context: Context, layout: KernelLayout) -> None:
    dag = context.dag
    for name, code in layout.registers.items():
        _named_input(context, name, code)
    _architected_workgroup_ids(context)
    ids = context.inputs["workitem-ids"] = _input(context, VGPR)
    ids.maybe = (1 << 10 * layout.workitem_ids + 10) - 1
    if not layout.workitem_ids:
        ids.maybe = types.power_of_two_above(context.subtarget.id_limits[0]) - 1
    kernarg = context.inputs.setdefault("kernarg-segment-ptr", dag.constant(I64, 0))
    context.inputs["implicitarg-ptr"] = dag.binary("add", kernarg, layout.hidden_offset)
    if dag.combining:
        context.memory.launch_data[kernarg] = layout.hidden_offset, layout.size
        if "dispatch-ptr" in context.inputs:
            context.memory.launch_data[context.inputs["dispatch-ptr"]] = 0, _DISPATCH_BYTES
    for argument, offset in zip(context.function.args, layout.offsets, strict=True):
        dag.source = argument
        if "byref" in argument.attributes[0].words:
            if argument.type.bits != 64 and argument.type.space != types.CONSTANT_32:
                raise context.unsupported(f"a kernel's byref argument cannot be in address space {argument.type.space}")
            argument.node = parts.bitcast(dag, argument.type.plain, dag.binary("add", kernarg, offset))
            continue
        dwords = []
        for at in range(offset & -4, offset + argument.type.store_size, 4):
            access = Access(CONSTANT, "kernarg", 4, 4)
            access.unchanging, access.readable = True, layout.size
            dwords += context.memory.load_dwords(Place(kernarg, at), access)
        argument.node = parts.from_bits(dag, argument.type.plain, dwords, offset % 4 * 8)


def enter_function(context: Context) -> None:
    dag, function = context.dag, context.function
    if function.convention in _SHADERS:
        first = 0
        if context.subtarget.system == "mesa3d":  # whose first pair points at the driver's own data
            context.inputs["implicit-buffer-ptr"], first = _input(context, 0, I64), 2
        slots = _Slots(list(range(first, _SHADER_SGPRS)), _SHADER_VGPRS)
    elif function.convention == _GFX:
        slots = _gfx_slots()
        context.inputs["return-address"] = _input(context, RETURN_ADDRESS, I64)
    elif function.convention in _PLAIN_CONVENTIONS:
        used = list(context.linkage.inputs[function])
        slots = _call_slots(_reserved_inputs(function.attributes, used))
        for name, code in _INPUT_REGISTERS.items():
            if name in used:
                _named_input(context, name, code)
        context.inputs["workitem-ids"] = _input(context, _WORKITEM_IDS)
        context.inputs["return-address"] = _input(context, RETURN_ADDRESS, I64)
        if "call" in function.ops:
            candidates = calls_in_tail_position(function, context.subtarget.optimize)
            context.tail_calls = tuple([call for call in candidates if _can_jump(context, call)])
            context.frame = plan_frame(function, context.tail_calls)
    else:
        raise context.unsupported(f"the calling convention {function.convention} is not supported")
    if not function.is_entry and function.result is not VOID:
        if _returns_in_memory(context, function.convention, function.result.plain, function.result_attributes):
            context.inputs["result-ptr"] = _input(context, slots.take(False))
        else:
            context.frame.note_results(len(_piece_types(function.result.plain)), is_own=True)
    _architected_workgroup_ids(context)
    dropped = _dropped_pixel_inputs(context, slots) if function.convention == "amdgpu_ps" else []
    for argument in function.args:
        dag.source = argument
        attributes = argument.attributes[0]
        if argument in dropped:
            argument.node = parts.zero(dag, argument.type.plain)  # for users that nothing needs
            continue
        places = slots.take_argument(argument.type, attributes)
        if "byval" in attributes.words:
            argument.node = context.frame_address(~places[0])
            continue
        if function.is_entry and places:
            context.argument_registers[argument] = places[0]
        pieces = []
        for slot in places:
            if slot < 0 and function.is_entry:
                raise context.unsupported("a shader has more arguments than registers for them")
            place = context.memory.place(PRIVATE, context.frame_address(~slot)) if slot < 0 else None
            pieces += context.memory.load_dwords(place, _stack_access(4)) if place else [_input(context, slot)]
        if "zeroext" in attributes.words and argument.type.bits < 32:
            pieces[0] = dag.bounded(pieces[0], argument.type.mask)
        argument.node = _from_pieces(dag, argument.type.plain, pieces)
    if function.is_entry:
        context.launch.input_registers = [_SHADER_SGPRS - len(slots.sgprs), _SHADER_VGPRS - len(slots.vgprs)]
    # A tail call's stack arguments take the place of our own, at the start of the frame.
    context.frame.size = max([slots.stack] + [_most_stack_bytes(call) for call in context.tail_calls])


def _can_jump(context: Context, call: Value) -> bool:
    """The callee must keep the registers that our caller expects, and have a place for its result."""
    is_large = len(_piece_types(call.type.plain)) > _MOST_RESULT_REGISTERS
    has_room = not is_large or call.type is context.function.result
    return has_room and convention_in(call.attributes[0].words) in _PLAIN_CONVENTIONS


def _most_stack_bytes(call: Value) -> int:
    slots = _Slots([], 30)
    for arg, attributes in zip(call.args[:-1], call.attributes[1:]):
        slots.take_argument(arg.type, attributes)
    return slots.stack


def _dropped_pixel_inputs(context: Context, slots: _Slots) -> list[Value]:
    with NO_FORK:
        from dagisel.lower.graphics.inputs import pixel_inputs

    inputs = pixel_inputs(context.function, context.subtarget.system == "amdpal")
    context.launch.pixel_inputs = [inputs.enabled, inputs.placed]
    del slots.vgprs[: inputs.padding]
    return inputs.dropped


def lower_return(context: Context, result: Node | None) -> None:
    dag, function = context.dag, context.function
    pieces = _to_pieces(dag, result, function.result_attributes) if result else []
    registers = list(range(VGPR, VGPR + len(pieces)))
    if function.is_entry and result is not None:
        slots = _Slots(list(range(_SHADER_SGPRS)), _SHADER_VGPRS)
        kinds = [type.scalar for type in _piece_types(result.type)]
        registers = [slots.take(kind.kind != FLOAT or kind.bits > 32) for kind in kinds]  # a double is two integers
        if min(registers, default=0) < 0:
            raise context.unsupported("a shader has more results than registers for them")
    elif "result-ptr" in context.inputs and result is not None:
        context.memory.store(
            result, Place(context.inputs["result-ptr"]), _stack_access(result.type.store_size, result.type.align)
        )
        pieces, registers = [], []
    if not function.is_entry:
        pieces += parts.to_dwords(dag, context.inputs["return-address"])
        registers += [RETURN_ADDRESS, RETURN_ADDRESS + 1]
    dag.effect("ret", VOID, tuple(pieces), UNIFORM).detail = Transfer(registers)


def lower_call(context: Context, call: Value, args: list[Node]) -> Node:
    dag, memory = context.dag, context.memory
    callee = call.args[-1]
    convention = convention_in(call.attributes[0].words)
    if convention not in _PLAIN_CONVENTIONS and convention != _GFX:
        raise context.unsupported(f"a call with the convention {convention} is not supported")
    declared = callee.function if isinstance(callee, Global) else None
    if declared is not None and declared.is_entry:
        raise context.unsupported(f"@{declared.name} is a kernel or a shader, and cannot be called")
    jumps = call in context.tail_calls
    # Only recursion could tell an ordinary call from a jump.
    if call.flags & MUSTTAIL and not jumps and context.linkage.calls.may_recur(context.function, callee):
        where = f"under {_GFX}" if convention == _GFX else "unless all lanes make it together, to one callee"
        raise context.unsupported(f"a recursive musttail call is not supported {where}")
    inputs: list[str] = []
    if convention == _GFX:
        slots = _gfx_slots()
    else:
        inputs = context.linkage.inputs_of_callee(context.function, callee)
        slots = _call_slots(_reserved_inputs(declared.attributes if declared else {}, inputs))
    if KERNEL_ID in inputs and context.function.is_entry:
        context.inputs[KERNEL_ID] = dag.i32(context.linkage.lds.kernel_ids[context.function])
    operands: list[Node] = []
    registers: list[int] = []
    for name in inputs:
        in_ttmp = "group" in name and "ttmp_workgroup_ids" in context.subtarget.features
        if name in context.inputs and not in_ttmp:
            dwords = parts.to_dwords(dag, context.inputs[name])
            operands += dwords
            registers += range(_INPUT_REGISTERS[name], _INPUT_REGISTERS[name] + len(dwords))
    if "workitem-ids" in context.inputs and any(name.startswith("workitem") for name in inputs):
        operands.append(context.inputs["workitem-ids"])
        registers.append(_WORKITEM_IDS)

    type = call.type.plain
    results = len(_piece_types(type))
    result_place = None
    if convention == _GFX and _MOST_RESULT_REGISTERS < results <= _SHADER_VGPRS and declared is not None:
        differ = any(declared.attributes.get(name) != context.function.attributes.get(name) for name in _VGPR_LIMITS)
        if differ and declared in context.module.functions:
            raise context.unsupported(f"@{declared.name} has other limits on VGPRs, which decide where its result is")
    if _returns_in_memory(context, convention, type, call.attributes[0]):
        result_place = (
            context.inputs["result-ptr"] if jumps else context.frame_address(context.frame.reserve(type.size, 16))
        )
        operands.append(result_place)
        registers.append(slots.take(False))
        results = 0
    on_stack: list[tuple[list[Node], int, int]] = []  # dwords, offset and size
    for arg, value, attributes in zip(args[:-1], call.args, call.attributes[1:]):
        places = slots.take_argument(value.type, attributes)
        if "byval" in attributes.words and attributes.pointee is not None:
            size, align = attributes.pointee.size, attributes.align or 1
            copy = memory.load_dwords(memory.place(PRIVATE, arg), _stack_access(size, align))
            on_stack.append((copy, ~places[0], size))
            continue
        for piece, slot in zip(_to_pieces(dag, arg, attributes), places, strict=True):
            if slot < 0:
                on_stack.append(([piece], ~slot, 4))
            else:
                operands.append(piece)
                registers.append(slot)
    stack = context.register(context.frame.base if jumps else STACK_POINTER)
    stack.maybe = STACK_ADDRESS_BITS
    for dwords, offset, size in on_stack:  # after every load, since a jump's arguments overwrite our own
        memory.store_dwords(dwords, Place(stack, offset), _stack_access(size))
    if jumps:
        operands += parts.to_dwords(dag, context.inputs["return-address"])
        registers += [RETURN_ADDRESS, RETURN_ADDRESS + 1]
        memory.chains.write("call", VOID, (*operands, args[-1]), dag.varying).detail = Transfer(registers)
        return parts.zero(dag, type)  # for the code that follows, which nothing reaches
    context.frame.outgoing = max(context.frame.outgoing, slots.stack)
    node = memory.chains.write("call", types.words(results) if results else VOID, (*operands, args[-1]), dag.varying)
    node.detail = Transfer(registers, results)
    context.frame.note_results(results, is_own=False)
    if result_place is not None:
        return memory.load(type, memory.place(PRIVATE, result_place), _stack_access(type.store_size, 16))
    return node if type is VOID else _from_pieces(dag, type, [dag.word(node, index) for index in range(results)])
