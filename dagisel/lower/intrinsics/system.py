"""Intrinsics for what the launch provides, for barriers, and for the wave's own state."""

from typing import Final

from dagisel.dag.bits import up_to
from dagisel.dag.node import Node
from dagisel.dag.payloads import FixedRegister
from dagisel.ir import types
from dagisel.ir.intrinsics import intrinsic_of
from dagisel.ir.model import NOUNDEF, UNIFORM, Value
from dagisel.ir.types import I1, I32, I64, LOCAL, PRIVATE, VOID
from dagisel.isa.counters import LARGEST, unpack_waitcnt
from dagisel.isa.inst import EXEC, M0, TTMP
from dagisel.lower.context import Context, Lowering
from dagisel.lower.memory import pointers
from dagisel.prepare.linkage import KERNEL_ID, input_of

_WORKGROUP_BARRIER: Final = 0xFFFFFFFF
_NAMED_REGISTERS: Final = {"exec": (EXEC, 64), "exec_lo": (EXEC, 32), "exec_hi": (EXEC + 1, 32), "m0": (M0, 32)}
_DEALLOC_VGPRS: Final = 3  # a message
_CYCLES: Final = 29  # with the high half in the next hardware register, where there is one


def workitem_id(context: Context, call: Value, args: list[Node]) -> Node:
    dag = context.dag
    axis = "xyz".index(call.text[-1])
    limit = context.subtarget.id_limits[axis]
    if limit == 1:
        return dag.i32(0)
    if "workitem-ids" not in context.inputs:
        raise context.unsupported(f"llvm.{call.text} is not available in a shader")
    ids = context.inputs["workitem-ids"]
    return dag.bounded(dag.binary("and", dag.binary("lshr", ids, 10 * axis), 0x3FF), up_to(limit - 1), NOUNDEF)


def launch_input(context: Context, call: Value, args: list[Node]) -> Node:
    name = input_of(call.text)
    if name not in context.inputs:
        if name == "kernarg-segment-ptr":
            return context.dag.constant(I64, 0)
        where = "outside a mesa3d shader" if name == "implicit-buffer-ptr" else "in a shader"
        raise context.unsupported(f"llvm.{call.text} is not available {where}")
    if name.startswith("workgroup"):
        limit = context.subtarget.workgroup_counts["xyz".index(name[-1])]
        return context.dag.bounded(context.inputs[name], up_to(limit - 1), NOUNDEF)
    return context.inputs[name]


def wave_id(context: Context, call: Value, args: list[Node]) -> Node:
    if "ttmp_workgroup_ids" not in context.subtarget.features:
        raise context.lacks(f"llvm.{call.text}")
    return context.dag.binary("and", context.dag.binary("lshr", context.register(TTMP + 8), 25), 31)


def program_counter(context: Context, call: Value, args: list[Node]) -> Node:
    dag, address = context.dag, context.machine("s_getpc_b64", I64, (), UNIFORM)
    if "pc_extension_hazard" not in context.subtarget.features:
        return address
    return dag.pair(dag.word(address, 0), context.machine("s_sext_i32_i16", I32, (dag.word(address, 1),), UNIFORM))


def wave_size(context: Context, call: Value, args: list[Node]) -> Node:
    return context.dag.i32(context.subtarget.wave_size)


def static_lds_size(context: Context, call: Value, args: list[Node]) -> Node:
    if not context.function.is_entry:
        raise context.unsupported(f"llvm.{call.text} is known only in a kernel")
    return context.dag.i32(context.linkage.lds.bytes.get(context.function, 0))


def is_in_aperture(context: Context, call: Value, args: list[Node]) -> Node:
    high = pointers.aperture(context, LOCAL if "shared" in call.text else PRIVATE)
    return context.dag.binary("eq", context.dag.word(args[0], 1), high)


def cast_nonnull(context: Context, call: Value, args: list[Node]) -> Node:
    return pointers.cast_address(context, call.args[0].type, call.type, args[0], maybe_null=False)


def barrier(context: Context, call: Value, args: list[Node]) -> Node:
    """A workgroup of one wave needs no instruction, but accesses still keep their side of it."""
    dag, subtarget = context.dag, context.subtarget
    name = intrinsic_of(call).name.removeprefix("amdgcn.").replace(".", "_")
    is_split = subtarget.isa.get("s_barrier") is None
    if name != "s_barrier" and not is_split:
        raise context.lacks(f"llvm.{call.text}")
    number = args[0] if args else dag.i32(_WORKGROUP_BARRIER)
    if name == "s_get_barrier_state":
        if number.op != "const":
            context.memory.chains.write("set_register", VOID, (number,), UNIFORM).detail = FixedRegister(M0)
        return context.machine(
            name, I32, (number if number.op == "const" else context.register(M0),), UNIFORM, ordered=True
        )
    if subtarget.single_wave and subtarget.optimize and number.bits == number.type.mask:
        context.keep_order()
        return dag.constant(I1, 1)
    if name == "s_barrier_signal_isfirst":
        node = context.memory.chains.write("signal_is_first", I1, (number,), UNIFORM)
        node.shape = dag.rules.shape("signal_is_first", I1, I32, "const")
        return node
    if not is_split:
        return context.machine(name, VOID, (), UNIFORM, ordered=True)
    if name != "s_barrier_wait":
        context.machine("s_barrier_signal", VOID, (number,), UNIFORM, ordered=True)
    if name != "s_barrier_signal":
        context.machine("s_barrier_wait", VOID, (), UNIFORM, {"simm16": number.bits & 0xFFFF}, ordered=True)
    return dag.none


def keep_order(context: Context, call: Value, args: list[Node]) -> Node:
    return context.keep_order()


def wait_for_counters(context: Context, call: Value, args: list[Node]) -> Node:
    waits = [("s_waitcnt", args[0].bits & 0xFFFF)]
    if "split_counters" in context.subtarget.features:
        loads, others, _ = unpack_waitcnt(args[0].bits)
        waits = [("s_wait_loadcnt", loads), ("s_wait_dscnt", others), ("s_wait_kmcnt", min(others, LARGEST["kmcnt"]))]
    for name, count in waits:
        context.machine(name, VOID, (), UNIFORM, {"simm16": count}, ordered=True)
    return context.dag.none


def _is_last(call: Value) -> bool:
    """Whether only a return with no value follows."""
    insts = call.block.insts if call.block is not None else []
    if len(insts) < 2 or insts[-2] is not call:
        return False
    following = insts[-1].targets[0].insts[0] if insts[-1].op == "br" and not insts[-1].args else insts[-1]
    return following.op == "ret" and not following.args


def send_message(context: Context, call: Value, args: list[Node]) -> Node:
    message = args[0].bits & 0xFFFF
    if message & 0xFF == _DEALLOC_VGPRS:
        if "halt" not in call.text and context.function.is_entry and _is_last(call):
            return context.dag.none  # the end frees them too, and `release` sends the message where that pays
        raise context.unsupported(f"llvm.{call.text} cannot send message {message}, which frees the wave's VGPRs")
    name = call.text.removeprefix("amdgcn.").replace(".", "_")
    return context.machine(name, VOID, (args[1],), UNIFORM, {"simm16": message}, ordered=True)


def cycle_counter(context: Context, call: Value, args: list[Node]) -> Node:
    dag = context.dag

    def read(register: int, width: int) -> Node:
        return context.machine("s_getreg_b32", I32, (), UNIFORM, {"simm16": register | width - 1 << 11}, ordered=True)

    if "wide_cycle_counter" not in context.subtarget.features:
        return dag.pair(read(_CYCLES, 20), dag.i32(0))
    before, low, high = read(_CYCLES + 1, 32), read(_CYCLES, 32), read(_CYCLES + 1, 32)
    return dag.pair(dag.select(dag.binary("eq", before, high), low, dag.i32(0)), high)


def read_register(context: Context, call: Value, args: list[Node]) -> Node:
    name = context.module.metadata(call.args[0].text).strip('!{"}')
    code, bits = _NAMED_REGISTERS.get(name, (0, 0))
    if bits != call.type.bits:
        raise context.unsupported(f'llvm.{call.text} of "{name}" is not supported')
    if code >= EXEC and context.subtarget.wave_size == 32 and name != "exec_lo":
        low = context.machine("s_mov_b32", I32, (context.register(EXEC),), UNIFORM)
        return context.dag.pair(low, context.dag.i32(0)) if bits == 64 else context.dag.i32(0)
    source = context.register(code, types.integer(bits))
    return context.machine(f"s_mov_b{bits}", call.type, (source,), UNIFORM, ordered=code == M0)


def write_register(context: Context, call: Value, args: list[Node]) -> Node:
    """Not EXEC, which only control flow may change."""
    name = context.module.metadata(call.args[0].text).strip('!{"}')
    if name != "m0" or args[1].type is not I32:
        raise context.unsupported(f'llvm.{call.text} of "{name}" is not supported')
    context.memory.chains.write("set_register", VOID, (args[1],), UNIFORM).detail = FixedRegister(M0)
    return context.dag.none


def stack_address(context: Context, call: Value, args: list[Node]) -> Node:
    if call.type.space != PRIVATE:
        raise context.unsupported("the stack is in address space 5")
    has_pointer = context.frame.moves_stack or not context.function.is_entry
    return pointers.read_stack_pointer(context) if has_pointer else context.dag.i32(0)


def kernel_number(context: Context, call: Value, args: list[Node]) -> Node:
    if context.function.is_entry:
        return context.dag.i32(context.linkage.lds.kernel_ids[context.function])
    if KERNEL_ID not in context.inputs:
        raise context.unsupported(f"llvm.{call.text} is not available under {context.function.convention}")
    return context.inputs[KERNEL_ID]


def wait_for_exports(context: Context, call: Value, args: list[Node]) -> Node:
    """The bit that asks for the wait on gfx12 is not the one that skips it on gfx11."""
    event = 2 if context.subtarget.chip.generation >= 12 else 0
    return context.machine("s_wait_event", VOID, (), UNIFORM, {"simm16": event}, ordered=True)


def return_address(context: Context, call: Value, args: list[Node]) -> Node:
    return context.inputs.get("return-address" if not args[0].bits else "") or context.dag.constant(I64, 0)


def save_stack(context: Context, call: Value, args: list[Node]) -> Node:
    if call.type.space != PRIVATE:
        raise context.unsupported("the stack is in address space 5")
    return pointers.read_stack_pointer(context) if context.frame.is_dynamic else context.dag.i32(0)


def restore_stack(context: Context, call: Value, args: list[Node]) -> Node:
    if context.frame.is_dynamic:
        pointers.move_stack_pointer(context, args[0])
    return context.dag.none


def trap(context: Context, call: Value, args: list[Node]) -> Node:
    return context.memory.chains.write("trap", VOID, (), UNIFORM)


LOWERINGS: Final[tuple[Lowering, ...]] = (
    workitem_id, launch_input, wave_id, wave_size, static_lds_size, is_in_aperture, cast_nonnull, barrier, keep_order,
    wait_for_counters, send_message, cycle_counter, read_register, return_address, save_stack,
    restore_stack, trap, write_register, stack_address, kernel_number, wait_for_exports, program_counter,
)  # fmt: skip
