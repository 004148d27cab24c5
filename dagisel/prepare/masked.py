"""Masked loads and stores, gathers and scatters, as a branch around each element's access.

A short vector gets a branch for each element. A long one would not stay in registers through so many blocks, so it
goes to private memory, and a loop makes the accesses.
"""

from typing import Final

from dagisel.ir import types
from dagisel.ir.edit import Expansion, derived
from dagisel.ir.model import Value
from dagisel.ir.types import PRIVATE, VECTOR

_MOST_BRANCHES: Final = 64  # each element adds blocks and a copy of the vector, so longer ones take a loop
_PRIVATE: Final = types.pointer(PRIVATE)


def splits_bytes(call: Value) -> bool:
    """Whether it is a masked load or store whose elements, packed as a vector's are, may share a byte."""
    if not call.text.startswith(("masked.load", "masked.store")):
        return False
    return (call.type if call.type.kind == VECTOR else call.args[0].type).element.bits % 8 != 0


class MaskedAccess:
    def __init__(self, call: Value) -> None:
        self.call = call
        self.is_load = call.text.startswith(("masked.load", "masked.gather"))
        places = (0, 1, 2) if self.is_load else (1, 2, 0)
        self.operands = {name: call.args[at] for name, at in zip(("where", "mask", "data"), places, strict=True)}
        self.type = self.operands["data"].type
        self.pointer = self.operands["where"].type.scalar
        self.size = self.type.element.store_size
        self.align = min(call.attributes[places[0] + 1].align or 1, self.size & -self.size)
        self.vectors = {name: value.type for name, value in self.operands.items() if value.type.kind == VECTOR}

    def expansion(self, allocas: list[Value]) -> Expansion:
        """Adds to `allocas` those that the function must start with."""
        names = {f"%{name}": value for name, value in self.operands.items()}
        if self.type.count <= _MOST_BRANCHES or self.type.element.bits % 8:  # the loop steps by bytes
            return Expansion("\n".join([*self._branches(), "br label %after"]), names)
        for name, type in self.vectors.items():
            alloca = names[f"%{name}.memory"] = derived(self.call, "alloca", _PRIVATE, [], 16)
            alloca.numbers = (type.store_size,)
            allocas.append(alloca)
        return Expansion("\n".join([*self._loop(), "br label %after"]), names)

    def _access(self, value: str, address: str) -> str:
        place = f"{self.pointer} {address}, align {self.align}"
        element = self.type.element
        return f"{value} = load {element}, {place}" if self.is_load else f"store {element} {value}, {place}"

    def _branches(self) -> list[str]:
        element = self.type.element
        lines = []
        pred = "%before"
        for k in range(self.type.count):
            picked = {
                name: f"%{name}{k} = extractelement {type} %{name}, i32 {k}" for name, type in self.vectors.items()
            }
            lines += [picked["data"]] if self.is_load else []
            lines += [picked["mask"], f"br i1 %mask{k}, label %access{k}, label %next{k}", f"access{k}:"]
            lines.append(
                picked.get("where", f"%where{k} = getelementptr i8, {self.pointer} %where, i32 {k * self.size}")
            )
            lines += [] if self.is_load else [picked["data"]]
            lines += [self._access(f"%new{k}" if self.is_load else f"%data{k}", f"%where{k}")]
            lines += [f"br label %next{k}", f"next{k}:"]
            if self.is_load:
                lines.append(f"%merged{k} = phi {element} [ %data{k}, {pred} ], [ %new{k}, %access{k} ]")
            pred = f"%next{k}"
        merged = ", ".join([f"{element} %merged{k}" for k in range(self.type.count)])
        return [*lines, f"%result = aggregate {self.type} {merged}"] if self.is_load else lines

    def _loop(self) -> list[str]:
        element, pointer = self.type.element, self.pointer
        lines = [f"store {type} %{name}, {_PRIVATE} %{name}.memory, align 16" for name, type in self.vectors.items()]
        lines += f"""br label %test
test:
%k = phi i32 [ 0, %before ], [ %following, %next ]
%byte = lshr i32 %k, 3
%mask.at = getelementptr i8, {_PRIVATE} %mask.memory, i32 %byte
%eight = load i8, {_PRIVATE} %mask.at, align 1
%bits = zext i8 %eight to i32
%bit = and i32 %k, 7
%shifted = lshr i32 %bits, %bit
%on = trunc i32 %shifted to i1
br i1 %on, label %access, label %next
access:
%data.at = getelementptr [{self.size} x i8], {_PRIVATE} %data.memory, i32 %k""".split("\n")
        if "where" in self.vectors:
            lines.append(f"%where.at = getelementptr [{pointer.store_size} x i8], {_PRIVATE} %where.memory, i32 %k")
            lines.append(f"%address = load {pointer}, {_PRIVATE} %where.at, align 4")
        else:
            lines.append(f"%address = getelementptr [{self.size} x i8], {pointer} %where, i32 %k")
        own = f"{_PRIVATE} %data.at, align {min(self.size & -self.size, 16)}"
        if self.is_load:
            lines += [self._access("%value", "%address"), f"store {element} %value, {own}"]
        else:
            lines += [f"%value = load {element}, {own}", self._access("%value", "%address")]
        lines += ["br label %next", "next:", "%following = add i32 %k, 1"]
        lines += [
            f"%more = icmp ne i32 %following, {self.type.count}",
            "br i1 %more, label %test, label %done",
            "done:",
        ]
        return [*lines, f"%result = load {self.type}, {_PRIVATE} %data.memory, align 16"] if self.is_load else lines
