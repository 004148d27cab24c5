"""Exports, interpolation, and the intrinsics that say which lanes run. The `lanes` pass acts on the last kind."""

from typing import Final

from dagisel.dag.node import Node
from dagisel.dag.payloads import MachineOp
from dagisel.ir import types
from dagisel.ir.intrinsics import intrinsic_of
from dagisel.ir.model import IN_VGPR, UNIFORM, Value
from dagisel.ir.types import F32, I1, I32, VOID
from dagisel.isa.graphics import EXPORT_TARGETS, LAST_ATTRIBUTE
from dagisel.isa.inst import EXEC, NO_FIELDS, VGPR
from dagisel.legalize import parts
from dagisel.lower.context import Context, Lowering
from dagisel.mir.abi import LIVE_LANES

_COPIES: Final = {
    "wqm": "wqm", "softwqm": "softwqm", "strict.wqm": "strict_wqm", "strict.wwm": "strict_wwm", "wwm": "strict_wwm",
}  # fmt: skip


def _name(call: Value) -> str:
    return intrinsic_of(call).name.removeprefix("amdgcn.")


def _pseudo_value(context: Context, name: str, args: tuple[Node, ...], level: int) -> Node:
    node = context.dag.unique("lanes", I32, args, level)
    node.detail = MachineOp(name, NO_FIELDS)
    return node


def _pseudo_effect(context: Context, name: str, args: tuple[Node, ...], fields: dict[str, int]) -> Node:
    if not context.function.is_entry:
        raise context.unsupported(f"llvm.{context.dag.source.text} is supported only in a shader or a kernel")
    node = context.memory.chains.write("lanes", VOID, args, UNIFORM)
    node.detail = MachineOp(name, fields)
    return node


def export(context: Context, call: Value, args: list[Node]) -> Node:
    dag, target, enabled = context.dag, args[0].bits, args[1].bits
    if target not in EXPORT_TARGETS:
        raise context.lacks(f"an export to target {target}")
    sources = [parts.to_dwords(dag, args[2 + at])[0] if enabled >> at & 1 else dag.none for at in range(4)]
    row = args[7:] if _name(call) == "exp.row" else []
    fields = {"target": target, "done": args[6].bits, "row_en": len(row)}
    return context.machine("exp", VOID, (*sources, *row), IN_VGPR, fields, ordered=True)


def load_parameter(context: Context, call: Value, args: list[Node]) -> Node:
    if args[0].bits > 3 or args[1].bits > LAST_ATTRIBUTE:
        raise context.lacks(f"channel {args[0].bits} of attribute {args[1].bits}")
    fields = {"attribute": 4 * args[1].bits + args[0].bits}
    return context.machine("lds_param_load", F32, (args[2],), context.dag.varying, fields)


def load_direct(context: Context, call: Value, args: list[Node]) -> Node:
    if call.type.dwords != 1:
        raise context.lacks(f"llvm.{call.text}")
    loaded = context.machine("lds_direct_load", I32, (args[0],), context.dag.varying, ordered=True)
    return parts.from_bits(context.dag, call.type.plain, [loaded])


def interpolate(context: Context, call: Value, args: list[Node]) -> Node:
    """With f16 parameters, each dword holds two, and the last operand picks one."""
    words = _name(call).replace("inreg.", "").split(".")
    sources, negated, halves = args[:3], 0, 0
    if len(args) > 3 and args[3].bits:
        halves = 0b101 if words[1] == "p10" else 0b001
    for at, source in enumerate(sources):
        if source.op == "fneg" and (len(args) == 3 or at == 1):
            sources[at], negated = source.args[0], negated | 1 << at
    name = "_".join(["v", *words, "f32"])
    return context.machine(name, call.type, tuple(sources), context.dag.varying, {"neg": negated, "op_sel": halves})


def old_interpolation(context: Context, call: Value, args: list[Node]) -> Node:
    """Of the chips before gfx11. Selection refuses it, so one whose result is not used does no harm."""
    return context.dag.view(F32, _pseudo_value(context, call.text, (), context.dag.varying))


def copy_for_lanes(context: Context, call: Value, args: list[Node]) -> Node:
    dag, name = context.dag, _COPIES[_name(call)]
    if args[0].type.kind > types.VECTOR:
        members = [copy_for_lanes(context, call, [member]) for member in parts.members(dag, args[0])]
        return parts.composite(dag, args[0].type, members)
    dwords = [_pseudo_value(context, name, (dword,), dword.level) for dword in parts.to_dwords(dag, args[0])]
    return parts.from_bits(dag, args[0].type, dwords)


def set_inactive(context: Context, call: Value, args: list[Node]) -> Node:
    dag = context.dag
    if args[0].type.kind > types.VECTOR:
        raise context.unsupported(f"llvm.amdgcn.set.inactive on {call.type} is not supported")
    if context.subtarget.single_lane:  # whose every value is taken to be the same in all lanes
        raise context.unsupported("llvm.amdgcn.set.inactive is not supported where a workgroup is one work-item")
    pairs = zip(parts.to_dwords(dag, args[1]), parts.to_dwords(dag, args[0]), strict=True)
    return parts.from_bits(dag, args[0].type, [_pseudo_value(context, "set_inactive", p, dag.varying) for p in pairs])


def kill(context: Context, call: Value, args: list[Node]) -> Node:
    if args[0].bits:
        return context.dag.none
    return _pseudo_effect(context, "kill" if _name(call) == "kill" else "demote", (args[0],), NO_FIELDS)


def is_live(context: Context, call: Value, args: list[Node]) -> Node:
    """A called function takes every lane that is on to be live."""
    if not context.function.is_entry:
        return context.dag.constant(I1, 1)
    live = context.register(LIVE_LANES, types.words(context.subtarget.mask_dwords))
    return context.machine("s_mov_bM", I1, (live,), context.dag.varying)


def vote_in_quad(context: Context, call: Value, args: list[Node]) -> Node:
    mask = types.words(context.subtarget.mask_dwords)
    votes = context.machine("s_and_bM", mask, (args[0], context.register(EXEC, mask)), UNIFORM)
    return context.machine("s_wqm_bM", I1, (votes,), context.dag.varying)


def init_exec(context: Context, call: Value, args: list[Node]) -> Node:
    if not _may_come_first(context, call):
        raise context.unsupported(f"llvm.{call.text} is supported only at the start of a shader")
    if len(args) == 1:
        return _pseudo_effect(context, "init_exec", (), {"low": args[0].bits & 0xFFFFFFFF, "high": args[0].bits >> 32})
    code = context.argument_registers.get(call.args[0], VGPR)
    if code >= VGPR or args[1].bits > 31:
        raise context.unsupported(f"llvm.{call.text} needs an inreg argument, and a shift of less than 32")
    return _pseudo_effect(context, "init_exec", (), {"sgpr": code, "shift": args[1].bits})


def _may_come_first(context: Context, call: Value) -> bool:
    """In the first block it counts as the first instruction. A later one must follow only code that nothing can see."""
    blocks, home = context.function.blocks, context.dag.block
    if sum([inst.text.startswith("amdgcn.init.exec") for block in blocks for inst in block.insts]) > 1:
        return False
    earlier = [inst for block in blocks[: home.index] for inst in block.insts]
    if any(inst.op in ("load", "store", "atomicrmw", "cmpxchg", "call") for inst in earlier):
        return False
    if any(inst.op == "asm" and inst.text or inst.op == "intrinsic" and intrinsic_of(inst).effect != "pure"
           for inst in earlier):  # fmt: skip
        return False
    return home.loop is None and (not home.index or home.dominates(blocks[-1]))


_LOWERINGS: Final[tuple[Lowering, ...]] = (
    export, load_parameter, load_direct, interpolate, old_interpolation, copy_for_lanes, set_inactive, kill, is_live,
    vote_in_quad, init_exec,
)  # fmt: skip
_BY_NAME: Final = {"@shaders." + lowering.__name__: lowering for lowering in _LOWERINGS}


def lower_for_shader(context: Context, call: Value, args: list[Node]) -> Node:
    context.is_graphics = True
    return _BY_NAME[intrinsic_of(call).becomes](context, call, args)
