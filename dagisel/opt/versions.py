"""The version-loops pass: a loop whose 32-bit indices may wrap gets a copy for when they do not.

An index of unknown size needs a 64-bit address in VGPRs. LLVM also drops `nsw` when it reassociates, so that `a[i]` and
`a[i + 1]` may be far apart. One test before the loop shows that every part of every index is small. The copy then makes
its indices in 64 bits, from which `reduce-strength` gets SGPR bases and offsets. Levels must be known, and are stale
afterwards.

    loop: a[sext (x + i)], a[sext (x + i + 1)]      becomes      if (x < 2**28 in every lane, and the last i < 2**30)
                                                                     loop: a[zext x + t], a[zext x + t + 1]
                                                                 else the old loop
"""

from typing import Final

from dagisel.analysis.affine import Affine, Evolution, Factor, Key, Polynomial, key_of
from dagisel.analysis.ranges import KnownBits
from dagisel.ir.edit import append, constant, derived, jump, new_block, new_phi
from dagisel.ir.model import NSW, NUW, Function, Value
from dagisel.ir.types import CONSTANT, GLOBAL, I1, I32, I64, Type, integer
from dagisel.opt.loop_copies import Counted, Exits, copy_trip, counted, incoming
from dagisel.opt.polynomials import Builder
from dagisel.target.subtarget import Subtarget

_FEWEST_INDICES: Final = 4
_MOST_FOR_EACH: Final = 40  # instructions that are copied
_SMALL: Final = 1 << 28  # so that an index of 16-byte elements is a 32-bit offset
_MOST_UNIFORM: Final = 1 << 30
_LARGEST_COEFFICIENT: Final = 1 << 20  # with a factor and a count of trips, the bound on a sum stays within 64 bits


def version_loops(function: Function, subtarget: Subtarget) -> bool:
    """Says whether it changed the graph."""
    exits, known = Exits(function), KnownBits(function, subtarget)
    chosen = []
    for loop in function.loops:
        found = counted(function, loop)
        if found is None or not _is_bounded(found) or function.has_strict_modes:
            continue
        affine = Affine(loop, known)
        indices = _wrapping_indices(found, affine)
        is_worth = len(indices) >= _FEWEST_INDICES and len(found.block.insts) <= _MOST_FOR_EACH * len(indices)
        if is_worth and not affine.level(found.first) | affine.level(found.limit) and _may_copy(found):
            chosen.append(_Copier(found, affine, indices, subtarget.wave_size))
    for copier in chosen:
        copier.run(function, exits)
    return exits.finish()


def _is_bounded(loop: Counted) -> bool:
    """Whether the counter cannot pass its limit by wrapping."""
    flags = {"slt": NSW, "ult": NUW, "ne": NSW | NUW}[loop.op]
    return loop.counter.type is I32 and (abs(loop.step) == 1 or loop.following.flags & flags != 0)


def _may_copy(loop: Counted) -> bool:
    """Each wave takes one of the loops whole. A barrier counts the waves that arrive, whichever copy they are in."""
    return not any(inst.op in ("call", "asm") for inst in loop.block.insts)


def _wrapping_indices(loop: Counted, affine: Affine) -> dict[Value, Evolution]:
    """The extensions that addresses take, each with the 32-bit value under it."""
    extensions = [
        index
        for inst in loop.block.insts
        if inst.op == "getelementptr" and inst.type.space in (GLOBAL, CONSTANT)
        for index in inst.args[1:]
        if index.op == "sext" and index.type is I64 and index.args[0].type is I32 and index.block is loop.block
    ]
    indices = {}
    for index in extensions if len(extensions) >= _FEWEST_INDICES else ():
        narrow = affine.evolution(index.args[0])
        if narrow is None or not narrow.step or affine.level_of(narrow.step) or abs(narrow.first.get((), 0)) >= _SMALL:
            continue
        uniform = [number for product, number in narrow.first.items() if product and not affine.level_of({product: 1})]
        if all(0 < number < _LARGEST_COEFFICIENT for number in (*uniform, *narrow.step.values())):
            indices[index] = narrow
    return indices


class _Copier:
    """A sum of the same parts, each extended, differs from an index by a multiple of 2**32: by none, if it is small."""

    def __init__(self, loop: Counted, affine: Affine, indices: dict[Value, Evolution], wave_size: int) -> None:
        self.loop = loop
        self.affine = affine
        self.indices = indices
        self.mask = integer(wave_size)
        self.builder = Builder(loop.preheader, affine)
        self.model = loop.block.insts[-1]
        self.parts: dict[Key, Value] = {}  # 32-bit values, made once
        self.any_lane_bits = constant(I32, 0)

    def _before(self, op: str, type: Type, args: list[Value]) -> Value:
        return self.builder.emit(op, type, args, self.model, None)

    def _part(self, polynomial: Polynomial) -> tuple[Factor, ...]:
        key = key_of(polynomial)
        if key not in self.parts:
            part = self._before("freeze", I32, [self.builder.invariant(polynomial, I32, self.model)])
            if part.level:
                self.any_lane_bits = self._before("or", I32, [self.any_lane_bits, part])
                part = self._before("and", I32, [part, constant(I32, _SMALL - 1)])
            self.parts[key] = part
        return ((self.parts[key], "zext"),)

    def _widened(self, narrow: Polynomial, largest: Polynomial) -> Value:
        """Raises the coefficients in `largest` to those of its uniform terms."""
        lanes = {product: number for product, number in narrow.items() if self.affine.level_of({product: 1})}
        wide = {self._part(lanes): 1} if lanes else {}
        for product, number in narrow.items():
            if product not in lanes:
                part = self._part({product: 1}) if product else ()
                wide[part] = number
                largest[part] = max(number, largest.get(part, 1))
        return self.builder.invariant(wide, I64, self.model)

    def _is_small(self, first: Polynomial, step: Polynomial) -> Value:
        loop, builder = self.loop, self.builder
        distance = self._before("sub", I32, [loop.limit, loop.first][:: 1 if loop.step > 0 else -1])
        distance = self._before("add", I32, [distance, constant(I32, -1)])  # none at all may mean 2**32 trips
        trips = self._before("lshr", I32, [distance, constant(I32, abs(loop.step).bit_length() - 1)])
        trips = self._before("add", I64, [self._before("zext", I64, [trips]), constant(I64, 1)])
        stride = builder.invariant(step, I64, self.model)
        last = self._before(
            "add", I64, [builder.invariant(first, I64, self.model), self._before("mul", I64, [stride, trips])]
        )
        either = self._before("or", I64, [last, stride])  # a small stride leaves the product exact
        excess = self._before("lshr", I64, [either, constant(I64, _MOST_UNIFORM.bit_length() - 1)])
        ballot = self._before(
            "intrinsic", self.mask, [self._before("uge", I1, [self.any_lane_bits, constant(I32, _SMALL)])]
        )
        ballot.text = "amdgcn.ballot"
        tests = [self._before("eq", I1, [value, constant(value.type, 0)]) for value in (excess, ballot)]
        return self._before("freeze", I1, [self._before("and", I1, tests)])

    def run(self, function: Function, exits: Exits) -> None:
        before, old, branch = self.loop.preheader, self.loop.block, self.model
        first: Polynomial = {}
        step: Polynomial = {}
        wide = {
            index: (self._widened(narrow.first, first), self._widened(narrow.step, step))
            for index, narrow in self.indices.items()
        }
        is_small = self._is_small(first, step)
        fast = new_block(function, old.name + ".small")
        before.insts.pop()
        jump(before, [fast, old], is_small)
        current = {phi: new_phi(fast, phi.type, [incoming(phi, before)], [before, fast]) for phi in old.phis}
        trip = new_phi(fast, I64, [constant(I64, 0)], [before, fast])
        gains = {gain: append(fast, derived(branch, "mul", I64, [trip, gain])) for _, gain in wide.values()}
        copy_trip(old, fast, current)
        for index, (start, gain) in wide.items():
            current[index].op, current[index].args, current[index].flags = "add", [gains[gain], start], 0
        trip.args.append(append(fast, derived(branch, "add", I64, [trip, constant(I64, 1)])))
        for phi in old.phis:
            current[phi].ordinal = phi.ordinal
            current[phi].args.append(current.get(incoming(phi, old), incoming(phi, old)))
        exits.join(old, fast, current)
        targets = [fast if target is old else target for target in branch.targets]
        jump(fast, targets, current.get(branch.args[0], branch.args[0])).ordinal = branch.ordinal
