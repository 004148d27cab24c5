"""Makes each call pass its arguments as its callee takes them.

LLVM lets an attribute stand on the call, on the callee or on both. Later passes read only the call's.

    define i32 @f(i8 zeroext %x)        call i32 @f(i8 %b)  ->  call i32 @f(i8 zeroext %b)

A body that is here has the last word. A declaration adds to what the call says.
"""

from typing import Final

from dagisel.analysis.call_graph import calls_in, named_function
from dagisel.ir.edit import constant, derived
from dagisel.ir.model import MUSTTAIL, TAIL, Attributes, Function, Value
from dagisel.ir.types import I1, I64, VOID, Type

_EXTENSIONS: Final = frozenset(("zeroext", "signext"))
_PASSING: Final = _EXTENSIONS | {"inreg", "byval"}


def agree_with_callees(function: Function) -> None:
    for call in calls_in(function):
        callee = named_function(call.args[-1])
        if callee is None:
            continue
        attributes = list(call.attributes)
        has_body = bool(callee.blocks)
        if call.type is callee.result:
            attributes[0] = _agreed(attributes[0], callee.result_attributes, has_body)
        for at, parameter in enumerate(callee.args[: len(call.args) - 1]):
            if call.args[at].type is parameter.type:
                written = attributes[at + 1]
                attributes[at + 1] = _agreed(written, parameter.attributes[0], has_body)
                if "byval" in written.words and "byval" not in attributes[at + 1].words:
                    pass_copy(function, call, at, written, parameter.type)
        call.attributes = tuple(attributes)


def _agreed(of_call: Attributes, of_callee: Attributes, has_body: bool) -> Attributes:
    asked = [word for word in of_callee.words if word in _PASSING]
    overruled = _PASSING if has_body else _EXTENSIONS if _EXTENSIONS.intersection(asked) else frozenset()
    agreed = Attributes()
    agreed.words = [word for word in of_call.words if word not in overruled] + asked
    copied = of_callee if "byval" in asked else of_call
    agreed.align, agreed.pointee = copied.align, copied.pointee
    return agreed


def pass_copy(function: Function, call: Value, at: int, byval: Attributes, pointer: Type) -> None:
    """Gives the callee a pointer to a copy in the caller's frame."""
    assert byval.pointee is not None and call.block is not None
    original, size = call.args[at], byval.pointee.size
    copy = derived(call, "alloca", pointer, [], max(byval.align, byval.pointee.align))
    copy.numbers, copy.block = (size,), function.blocks[0]
    fill = derived(call, "intrinsic", VOID, [copy, original, constant(I64, size), constant(I1, 0)])
    fill.text, fill.attributes = "memcpy", (Attributes(), byval, byval, Attributes(), Attributes())
    function.blocks[0].insts.insert(0, copy)
    call.block.insts.insert(call.block.insts.index(call), fill)
    function.ops.update(("alloca", "intrinsic", "memcpy"))
    call.args[at] = copy
    call.flags &= ~(TAIL | MUSTTAIL)
