"""Gives each lane its own top of stack, for allocas whose size or number only a run shows.

Lanes allocate and free at different times, and one that waits elsewhere still owns what it took. Every lane has its
own private memory, so each can count for itself, in a variable:

    %s = stacksave                  %s = top
    %a = alloca i32, i32 %n    ->   %a = top;  top = %a + (4 * %n, rounded up to 16)
    stackrestore %s                 top = %s

A callee starts at the wave's stack pointer, and saves registers there even for lanes that are off. So if there is a
call, each new top is also given to `stackrestore`, which from here on means: keep the wave's stack pointer above this.
"""

from typing import Final

from dagisel.ir import types
from dagisel.ir.edit import constant, derived, replace_uses
from dagisel.ir.model import Function, Value
from dagisel.ir.types import I32, PRIVATE, VOID, Type
from dagisel.prepare.allocas import promote_allocas

STACK_ALIGN: Final = 16  # what LLVM keeps the stack pointer to, and its functions may be our callees
_POINTER: Final = types.pointer(PRIVATE)


def give_lanes_stacks(function: Function) -> None:
    if "alloca" in function.ops and any(_is_dynamic(inst) for block in function.blocks for inst in block.insts):
        function.grows_stack = True
        _Rewriter(function).run()
        promote_allocas(function, only=function.blocks[0].insts[0])


def _is_dynamic(inst: Value) -> bool:
    return inst.op == "alloca" and (bool(inst.args) or inst.block is not None and inst.block.loop is not None)


class _Rewriter:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.insts: list[Value] = []
        self.model = function.blocks[0].insts[0]
        self.top = self._emit("alloca", _POINTER, [], 4)
        self.top.numbers = (4,)

    def run(self) -> None:
        function = self.function
        self._emit("store", VOID, [self.top, self._intrinsic("stacksave", _POINTER, [])], 4)
        replacements: dict[Value, Value] = {}
        for block in function.blocks:
            for inst in block.insts:
                self.model = inst
                name = inst.text.partition(".")[0] if inst.op == "intrinsic" else ""
                if _is_dynamic(inst):
                    replacements[inst] = self._allocate(inst)
                elif name == "stacksave" and inst.type is _POINTER:
                    replacements[inst] = self._emit("load", _POINTER, [self.top], 4)
                elif name == "stackrestore" and inst.args[0].type is _POINTER:
                    self._set_top(inst.args[0])
                else:
                    self.insts.append(inst)
            block.insts, self.insts = self.insts, []
        replace_uses(function, replacements)

    def _emit(self, op: str, type: Type, args: list[Value], number: int = 0) -> Value:
        self.insts.append(derived(self.model, op, type, args, number))
        self.function.ops.add(op)
        return self.insts[-1]

    def _intrinsic(self, name: str, type: Type, args: list[Value]) -> Value:
        call = self._emit("intrinsic", type, args)
        call.text = name
        self.function.ops.add(name)
        return call

    def _rounded_up(self, value: Value, align: int) -> Value:
        return self._emit(
            "and", I32, [self._emit("add", I32, [value, constant(I32, align - 1)]), constant(I32, -align)]
        )

    def _allocate(self, alloca: Value) -> Value:
        size = constant(I32, alloca.numbers[0])
        for count in alloca.args:
            if count.type is not I32:
                count = self._emit("zext" if count.type.bits < 32 else "trunc", I32, [count])
            size = self._emit("mul", I32, [count, size])
        start = self._emit("ptrtoint", I32, [self._emit("load", _POINTER, [self.top], 4)])
        start = self._rounded_up(start, max(alloca.number, STACK_ALIGN))
        end = self._emit("add", I32, [start, self._rounded_up(size, STACK_ALIGN)])
        self._set_top(self._emit("inttoptr", _POINTER, [end]))
        address = self._emit("inttoptr", alloca.type, [start])
        address.name = alloca.name
        return address

    def _set_top(self, top: Value) -> None:
        self._emit("store", VOID, [self.top, top], 4)
        if "call" in self.function.ops or "asm" in self.function.ops:
            self._intrinsic("stackrestore", VOID, [top])
