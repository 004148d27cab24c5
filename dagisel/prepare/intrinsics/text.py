"""Writes an expansion's text a line at a time, and keeps each value's type with its name."""

from collections.abc import Callable
from typing import NamedTuple

from dagisel.ir import types
from dagisel.ir.edit import Expansion
from dagisel.ir.model import FLAGS, Value
from dagisel.ir.types import I1, I32, VECTOR, VOID, Type


class Term(NamedTuple):
    type: Type
    name: str

    @property
    def typed(self) -> str:
        return f"{self.type} {self.name}"


def number(type: Type, value: int | float) -> Term:
    """The same in every element of a vector."""
    return Term(type, f"splat ({type.element} {value})" if type.kind == VECTOR else str(value))


class Writer:
    def __init__(self, call: Value, name: str) -> None:
        self.original = call
        self.name = name  # of the intrinsic, without its types
        self.type = call.type
        self.args = [Term(arg.type, f"%arg{at}") for at, arg in enumerate(call.args)]
        loose = ("nnan", "ninf", "nsz", "arcp", "contract", "afn", "reassoc")
        self.flags = "".join([f" {word}" for word in loose if call.flags & FLAGS[word]])
        self.lines: list[str] = []

    def finish(self, result: Term | None) -> Expansion:
        names = {term.name: arg for term, arg in zip(self.args, self.original.args, strict=True)}
        if result is not None and result.name in names:
            names["%result"] = names[result.name]
        elif result is not None:
            names["%result"] = names[result.name] = Value("", result.type)  # which its line fills in
        return Expansion("\n".join([*self.lines, "br label %after"]), names)

    def immediate(self, at: int) -> int:
        return self.original.args[at].number

    def alignment(self, at: int) -> int:
        return self.original.attributes[at + 1].align or 1

    def emit(self, type: Type, text: str) -> Term:
        term = Term(type, f"%t{len(self.lines)}")
        self.lines.append(text if type is VOID else f"{term.name} = {text}")
        return term

    def binary(self, op: str, left: Term, right: Term | int) -> Term:
        other = number(left.type, right) if isinstance(right, int) else right
        type = types.shaped_like(left.type, I1) if op[1:].startswith("cmp") else left.type
        return self.emit(type, f"{op} {left.typed}, {other.name}")

    def cast(self, op: str, value: Term, type: Type) -> Term:
        return self.emit(type, f"{op} {value.typed} to {type}")

    def resized(self, value: Term, type: Type, extension: str = "zext") -> Term:
        return (
            value
            if value.type is type
            else self.cast("trunc" if type.bits < value.type.bits else extension, value, type)
        )

    def select(self, condition: Term, if_true: Term, if_false: Term) -> Term:
        return self.emit(if_true.type, f"select {condition.typed}, {if_true.typed}, {if_false.typed}")

    def call(self, name: str, type: Type, args: list[Term]) -> Term:
        return self.emit(type, f"call{self.flags} {type} @llvm.{name}({', '.join([arg.typed for arg in args])})")

    def element(self, vector: Term, at: int) -> Term:
        return self.emit(vector.type.element, f"extractelement {vector.typed}, i32 {at}")

    def elements(self, vector: Term) -> list[Term]:
        return [self.element(vector, at) for at in range(vector.type.count)]

    def composite(self, type: Type, members: list[Term]) -> Term:
        return self.emit(type, f"aggregate {type} {', '.join([member.typed for member in members])}")

    def vector(self, elements: list[Term]) -> Term:
        return self.composite(types.vector(len(elements), elements[0].type), elements)

    def steps(self, count: int, type: Type = I32) -> Term:
        """0, 1, 2..."""
        return self.vector([number(type, at) for at in range(count)])

    def below(self, limit: Term, count: int) -> Term:
        """The mask of the first `limit` elements."""
        return self.binary("icmp ult", self.steps(count, limit.type), self.vector([limit] * count))

    def masked_load(self, where: Term, align: int, mask: Term, otherwise: Term) -> Term:
        name = "masked.gather" if where.type.kind == VECTOR else "masked.load"
        return self.call(name, otherwise.type, [Term(where.type, f"align {align} {where.name}"), mask, otherwise])

    def masked_store(self, where: Term, align: int, mask: Term, data: Term) -> None:
        name = "masked.scatter" if where.type.kind == VECTOR else "masked.store"
        self.call(name, VOID, [data, Term(where.type, f"align {align} {where.name}"), mask])


Recipe = Callable[[Writer], Term | None]  # writes the lines, and gives the result
