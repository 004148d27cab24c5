"""Makes the instructions for the polynomials of `analysis/affine.py`, each with its level."""

from dagisel.analysis.affine import Affine, Factor, Key, Polynomial, key_of
from dagisel.analysis.divergence import level_in
from dagisel.ir.edit import constant, derived
from dagisel.ir.model import Block, Value
from dagisel.ir.types import POINTER, Type, integer


class Builder:
    def __init__(self, preheader: Block, affine: Affine) -> None:
        self.preheader = preheader
        self.affine = affine
        self.before: dict[Value, list[Value]] = {}  # for the loop, by the instruction that they must precede
        self.made: dict[tuple[Key, Type, bool], Value] = {}
        self.freezes = False  # the uniform factors, where poison in one value must not reach another

    def emit(self, op: str, type: Type, args: list[Value], model: Value, place: Value | None) -> Value:
        """Before an instruction of the loop, or else in the preheader."""
        value = derived(place or model, op, type, args)
        value.block = block = place.block if place is not None and place.block is not None else self.preheader
        for arg in args:
            value.level |= level_in(arg, block)
        if place is None:
            block.insts.insert(-1, value)
        else:
            self.before.setdefault(place, []).append(value)
        return value

    def sum(self, left: Value, right: Value, model: Value, place: Value | None) -> Value:
        if left.type.kind != POINTER:
            return self.emit("add", left.type, [left, right], model, place)
        is_constant = right.op == "const"
        address = self.emit("getelementptr", left.type, [left] if is_constant else [left, right], model, place)
        address.number, address.numbers = (right.number, ()) if is_constant else (0, (1,))
        return address

    def moved(self, value: Value, distance: Polynomial, place: Value) -> Value:
        if not distance:
            return value
        return self.sum(value, self.invariant(distance, integer(value.type.bits), place), place, place)

    def invariant(self, polynomial: Polynomial, type: Type, model: Value) -> Value:
        key = (key_of(polynomial), type, self.freezes)
        if key not in self.made:
            self.made[key] = self._evaluated(polynomial, type, model)
        return self.made[key]

    def _evaluated(self, polynomial: Polynomial, type: Type, model: Value) -> Value:
        """Uniform terms are added first, and those that end in one factor share its multiplication."""
        number = integer(type.bits)
        terms = [constant(number, polynomial[()])] if () in polynomial else []
        multiples: dict[tuple[Factor, bool], Polynomial] = {}
        for product, coefficient in polynomial.items():
            if product:
                is_uniform = not self.affine.level_of({product: 1})
                multiples.setdefault((product[-1], is_uniform), {})[product[:-1]] = coefficient
        for ((value, extension), _), others in multiples.items():
            if self.freezes and value.block is not None and value.type.kind != POINTER and not self.affine.level(value):
                value = self.emit("freeze", value.type, [value], model, None)
            if value.type.bits != type.bits:
                value = self.emit(extension or "trunc", number, [value], model, None)
            if others != {(): 1}:
                value = self.emit("mul", number, [value, self.invariant(others, number, model)], model, None)
            terms.append(value)
        terms.sort(key=lambda term: (term.type.kind != POINTER, self.affine.level(term)))
        total = terms[0] if terms else constant(type, 0)
        for term in terms[1:]:
            total = self.sum(total, term, model, None)
        return total
