"""Intrinsics that read and write MODE: the rounding mode, the modes as a whole, and the environment."""

from collections.abc import Callable
from typing import Final

from dagisel.dag.node import Node
from dagisel.ir.model import UNIFORM, Value
from dagisel.ir.types import I32, I64, VOID, Type
from dagisel.lower.context import Context, Lowering
from dagisel.target.mode import IEEE, ROUNDING, field_of

# MODE's rounding bits for each of LLVM's numbers. C's four come first. Then, from 8, come the pairs of unlike modes.
_ROUNDINGS: Final = (15, 0, 5, 10, *[f32 | wide << 2 for f32 in range(4) for wide in range(4) if f32 != wide])
_UNUSED_NUMBERS: Final = 4
_DX10_CLAMP: Final = 1 << 8
_ENVIRONMENT: Final = (field_of(0x7FFFFF), field_of(0x1F, register=3))  # most of MODE, and the exceptions raised
_MODES: Final = (0x3FF, 0x7F000, 0x800000)  # rounding to IEEE, the traps enabled, and FP16_OVFL


def _read(context: Context, field: int) -> Node:
    return context.machine("s_getreg_b32", I32, (), UNIFORM, {"simm16": field}, ordered=True)


def _write(context: Context, field: int, value: Node) -> Node:
    return context.machine("s_setreg_b32", VOID, (value,), UNIFORM, {"simm16": field}, ordered=True)


def _look_up(context: Context, nibbles: list[int], index: Node) -> Node:
    dag = context.dag
    table = dag.constant(I64, sum(nibble << 4 * at for at, nibble in enumerate(nibbles)))
    shift = dag.node("zext", I64, (dag.binary("shl", index, 2),))
    return dag.binary("and", dag.word(dag.binary("lshr", table, shift), 0), 15)


def _check_type(context: Context, given: Type, wanted: Type) -> None:
    if given is not wanted:
        raise context.unsupported(f"llvm.{context.dag.source.text} is not supported: its value is an {wanted}")


def set_hardware_register(context: Context, call: Value, args: list[Node]) -> Node:
    return _write(context, args[0].bits & 0xFFFF, args[1])


def get_rounding(context: Context, call: Value, args: list[Node]) -> Node:
    dag = context.dag
    at = _look_up(context, [_ROUNDINGS.index(bits) for bits in range(16)], _read(context, field_of(ROUNDING)))
    return dag.select(dag.binary("ult", at, 4), at, dag.binary("add", at, _UNUSED_NUMBERS))


def set_rounding(context: Context, call: Value, args: list[Node]) -> Node:
    dag = context.dag
    at = dag.binary("umin", args[0], dag.binary("sub", args[0], _UNUSED_NUMBERS))
    return _write(context, field_of(ROUNDING), _look_up(context, list(_ROUNDINGS), at))


def get_environment(context: Context, call: Value, args: list[Node]) -> Node:
    _check_type(context, call.type, I64)
    return context.dag.pair(_read(context, _ENVIRONMENT[0]), _read(context, _ENVIRONMENT[1]))


def set_environment(context: Context, call: Value, args: list[Node]) -> Node:
    _check_type(context, args[0].type, I64)
    for at, field in enumerate(_ENVIRONMENT):
        _write(context, field, context.dag.word(args[0], at))
    return context.dag.none


def get_modes(context: Context, call: Value, args: list[Node]) -> Node:
    _check_type(context, call.type, I32)
    return context.dag.binary("and", _read(context, field_of(0xFFFFFF)), sum(_MODES))


def set_modes(context: Context, call: Value, args: list[Node]) -> Node:
    _check_type(context, args[0].type, I32)
    for bits in _MODES:
        _write(context, field_of(bits), context.dag.binary("lshr", args[0], (bits & -bits).bit_length() - 1))
    return context.dag.none


def reset_modes(context: Context, call: Value, args: list[Node]) -> Node:
    """To what a kernel with this function's attributes starts with."""
    subtarget = context.subtarget
    modes = subtarget.denormals_f32 << 4 | subtarget.denormals_f16_f64 << 6 | IEEE * subtarget.ieee_mode
    return set_modes(context, call, [context.dag.i32(modes | _DX10_CLAMP * ("ieee_mode" in subtarget.chip.features))])


def reset_environment(context: Context, call: Value, args: list[Node]) -> Node:
    _write(context, _ENVIRONMENT[1], context.dag.i32(0))
    return reset_modes(context, call, args)


def rounding_to_nearest(context: Context, make: Callable[[], Node]) -> Node:
    """Makes a node that rounds to nearest, whatever the mode around it."""
    if "dynamic_rounding" not in context.subtarget.features:
        return make()
    dag, field = context.dag, field_of(ROUNDING)
    saved = _read(context, field)
    _write(context, field, dag.i32(0))
    dag.epoch += 1
    node = make()
    _write(context, field, saved)
    dag.epoch += 1
    return node


LOWERINGS: Final[tuple[Lowering, ...]] = (
    set_hardware_register, get_rounding, set_rounding, get_environment, set_environment, get_modes, set_modes,
    reset_modes, reset_environment,
)  # fmt: skip
