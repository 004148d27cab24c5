"""Turns a variadic function into one with a last argument that points at the rest, as llc does.

The caller stores them in its frame, each at the next multiple of four bytes. A `va_list` is a flat pointer to the next.

    call void (i32, ...) @f(i32 1, i8 %x, double %y)    ->    store %x at %rest;  store %y at %rest + 4
                                                              call void @f(i32 1, ptr %rest)
"""

from typing import Final

from dagisel.ir import types
from dagisel.ir.edit import Expansion, derived, expand
from dagisel.ir.model import MUSTTAIL, TAIL, Attributes, Function, Module, Value
from dagisel.ir.reader import UnreadableLine
from dagisel.ir.types import FLAT, PRIVATE, align_up

_SLOT: Final = 4
_LIST: Final = types.pointer(FLAT)
_PRIVATE: Final = types.pointer(PRIVATE)


def lower_variadics(module: Module) -> None:
    for symbol in module.globals.values():
        function = symbol.function
        if function is not None and function.variadic:
            rest = Value("argument", _LIST, number=len(function.args))
            rest.name, rest.attributes = "%...", (Attributes(),)
            function.args.append(rest)
    for function in module.functions:
        if any(op.startswith(("variadic", "va_")) for op in function.ops):
            _Rewriter(function).run(module)


class _Rewriter:
    def __init__(self, function: Function) -> None:
        self.function = function
        # One buffer serves every call, since each fills it just before.
        self.buffer = derived(function.blocks[0].insts[0], "alloca", _PRIVATE, [], _SLOT)
        self.size = 0

    def run(self, module: Module) -> None:
        function = self.function
        expand(module, function, self._expansion)
        if self.size:
            self.buffer.numbers = (self.size,)
            function.blocks[0].insts.insert(0, self.buffer)
            function.ops.add("alloca")

    def _expansion(self, inst: Value) -> Expansion | None:
        if inst.op == "call" and inst.text == "variadic":
            return self._call(inst)
        name = inst.text.partition(".")[0] if inst.op == "intrinsic" else inst.op
        if not name.startswith("va_"):
            return None
        own, other = inst.args[0].type, inst.args[-1].type
        if name == "va_start" and not self.function.variadic:
            raise UnreadableLine("llvm.va_start needs a variadic function", self.function.name, inst)
        text = {
            "va_start": f"store ptr %rest, {own} %a, align 4\n",
            "va_copy": f"%next = load ptr, {other} %b, align 4\nstore ptr %next, {own} %a, align 4\n",
            "va_end": "",
            "va_arg": f"""%at = load ptr, {own} %a, align 4
%result = load {inst.type}, ptr %at, align {_SLOT}
%next = getelementptr i8, ptr %at, i64 {align_up(inst.type.size, _SLOT)}
store ptr %next, {own} %a, align 4\n""",
        }[name]
        return Expansion(text + "br label %after", {"%rest": self.function.args[-1]} if name == "va_start" else {})

    def _call(self, call: Value) -> Expansion:
        named = call.number
        names = {f"%arg{at}": arg for at, arg in enumerate(call.args)} | {"%buffer": self.buffer}
        lines = []
        end = 0
        for at in range(named, len(call.args) - 1):
            type, attributes = call.args[at].type, call.attributes[at + 1]
            size = type.size if attributes.pointee is None else attributes.pointee.size
            lines.append(f"%slot{at} = getelementptr i8, {_PRIVATE} %buffer, i32 {end}")
            if "byval" in attributes.words:
                source = f"{type} align {attributes.align or 1} %arg{at}"
                lines.append(f"call void @llvm.memcpy({_PRIVATE} align 4 %slot{at}, {source}, i32 {size}, i1 false)")
            else:
                lines.append(f"store {type} %arg{at}, {_PRIVATE} %slot{at}, align {_SLOT}")
                size = max(size, type.size)
            end += align_up(size, _SLOT)
        self.size = max(self.size, end, _SLOT)
        call.text, call.number, call.flags = "", 0, call.flags & ~(TAIL | MUSTTAIL)
        call.attributes = (*call.attributes[: named + 1], Attributes())
        passed = [f"{arg.type} %arg{at}" for at, arg in enumerate(call.args[:named])]
        operands = ", ".join([*passed, "ptr %rest", f"{call.args[-1].type} %arg{len(call.args) - 1}"])
        lines.append(f"%rest = addrspacecast {_PRIVATE} %buffer to ptr")
        lines.append(f"%result = call {call.type} @self({operands})")
        return Expansion("\n".join([*lines, "br label %after"]), names)
