"""Moves `byval` arguments into private memory, which is where the stack is.

A caller first copies what it passes into its frame. A callee's parameter becomes private, and so does each address
made from it. Only a flat pointer can stand for a private one elsewhere, so one of another space must not escape.

    define void @f(ptr byval(i32) %p)    ->    define void @f(ptr addrspace(5) byval(i32) %own)
                                                 %p = addrspacecast ptr addrspace(5) %own to ptr
"""

from typing import Final

from dagisel.analysis.call_graph import calls_in
from dagisel.ir import types
from dagisel.ir.edit import derived, replace_uses
from dagisel.ir.model import Function, Module, Value
from dagisel.ir.reader import UnreadableLine
from dagisel.ir.types import FLAT, POINTER, PRIVATE
from dagisel.prepare.call_sites import pass_copy

_PRIVATE: Final = types.pointer(PRIVATE)


def move_copies_to_private(module: Module) -> None:
    """Assumes that each call has its callee's attributes."""
    for function in module.functions:
        for call in calls_in(function):
            for at, attributes in enumerate(call.attributes[1:]):
                if "byval" in attributes.words and call.args[at].type is not _PRIVATE:
                    pass_copy(function, call, at, attributes, _PRIVATE)
        for argument in function.args:
            if "byval" in argument.attributes[0].words and argument.type is not _PRIVATE:
                _retype(function, argument)


def _retype(function: Function, argument: Value) -> None:
    declared, argument.type = argument.type, _PRIVATE
    if declared.space == FLAT:
        entry = function.blocks[0]
        cast = derived(entry.insts[0], "addrspacecast", declared, [argument])
        replace_uses(function, {argument: cast})
        entry.insts.insert(0, cast)
        return
    users: dict[Value, list[Value]] = {}
    for block in function.blocks:
        for inst in block.phis + block.insts:
            for arg in inst.args:
                users.setdefault(arg, []).append(inst)
    pending = [argument]
    for pointer in pending:
        for user in users.get(pointer, []):
            if user.op == "getelementptr" and user.type.kind == POINTER:
                user.type = _PRIVATE
                pending.append(user)
            elif not _takes_any_space(user, pointer):
                where = f"a byval argument in address space {declared.space}"
                raise UnreadableLine(f"{where} can only be accessed, or cast to a flat pointer", function.name, user)


def _takes_any_space(user: Value, pointer: Value) -> bool:
    if user.op == "addrspacecast":
        return user.type.space == FLAT
    if user.op == "intrinsic":
        return user.text.startswith("mem")
    return user.op in ("load", "store", "atomicrmw", "cmpxchg") and pointer not in user.args[1:]
