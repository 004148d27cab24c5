"""The reduce-strength pass: values that gain the same on every trip of a loop are stepped, by few counters.

Each such value is a sum of a part that differs between lanes, a uniform part and a constant. Those with one step and
one lane part share a counter. A global address whose lane part fits in 32 bits steps its base on the scalar unit
instead. The values of one step are rewritten together, and only if that saves work at the cost of few registers.

    p = a + 4 * (i * n + lane)                   base = phi [a], [base + 4 * n]
    q = a + 4 * (i * n + lane + 1)    becomes    p = base + zext (4 * lane)
                                                 q = p + 4

Levels must be known, and stay so. What becomes unused is left for the DAG to drop.
"""

from typing import Final

from dagisel.analysis.affine import Affine, Evolution, Key, Polynomial, key_of, plus
from dagisel.analysis.ranges import KnownBits, sum_bits
from dagisel.ir.edit import constant, derived, new_phi, replace_uses
from dagisel.ir.model import DISJOINT, DIVERGENT, Block, Function, Loop, Value
from dagisel.ir.types import CONSTANT, FLAT, GLOBAL, I32, I64, LOCAL, POINTER, Type
from dagisel.opt.polynomials import Builder
from dagisel.target.subtarget import Subtarget

_MAY_BE_AFFINE: Final = frozenset("add sub mul shl or sext zext trunc getelementptr".split())
_SPARE_VGPRS: Final = 6  # that an innermost loop may take
_SPARE_SGPRS: Final = 24
_LEAST_GAIN: Final = 2  # in the units of `_cost`
_LARGEST_OFFSET: Final = 1 << 12


def reduce_strength(function: Function, subtarget: Subtarget) -> None:
    if not function.loops:
        return
    known = KnownBits(function, subtarget)
    escaping = {
        arg
        for block in function.blocks
        for inst in block.phis + block.insts
        for arg in inst.args
        if arg.block is not None and arg.block.loop is not block.loop
    }
    own_blocks: dict[Loop | None, list[Block]] = {}
    for block in function.blocks:
        own_blocks.setdefault(block.loop, []).append(block)
    replacements: dict[Value, Value] = {}
    for loop in reversed(function.loops):
        _Reducer(function.blocks[loop.first - 1], own_blocks[loop], Affine(loop, known), replacements).run(escaping)
    replace_uses(function, replacements)


def _can_step(value: Value) -> bool:
    """A flat access takes its offset only from an `inbounds` address, which must therefore stay."""
    type = value.type
    if type.kind != POINTER:
        return type is I32 or type is I64
    return type.space in (GLOBAL, CONSTANT, LOCAL) or type.space == FLAT and len(value.args) > 1


def _spell_out_extensions(block: Block) -> None:
    """LLVM keeps an `int` counter with a wide step in 64 bits, and extends its low half by two shifts."""
    insts = []
    for inst in block.insts:
        if inst.op == "ashr" and inst.type is I64 and inst.args[0].op == "shl":
            wide, amount = inst.args[0].args
            if amount.number == inst.args[1].number == 32 and amount.op == inst.args[1].op == "const":
                insts.append(derived(inst, "trunc", I32, [wide]))
                insts[-1].level = inst.level
                inst.op, inst.args, inst.flags = "sext", insts[-1:], 0
        insts.append(inst)
    block.insts = insts


class _Root:
    """An affine value that something else needs, as `counter + uniform + lane + number`."""

    def __init__(self, value: Value, evolution: Evolution, affine: Affine) -> None:
        self.value = value
        self.step = evolution.step
        self.number = evolution.first.get((), 0)
        lanes: Polynomial = {}
        uniform: Polynomial = {}
        base: Polynomial = {}
        for product, coefficient in evolution.first.items():
            if product:
                is_base = product[0][0].type.kind == POINTER
                (base if is_base else lanes if affine.level_of({product: 1}) else uniform)[product] = coefficient
        is_global = value.type.kind == POINTER and value.type.space in (GLOBAL, CONSTANT)
        is_scalar = not affine.level_of(base | self.step) and (not lanes or is_global and _fits(affine.known, lanes))
        self.start = base if is_scalar else base | lanes  # what tells its counter from others
        self.lane = lanes if is_scalar else {}
        self.uniform = uniform
        self.in_vgprs = not is_scalar


def _links(family: list[_Root]) -> dict[_Root, tuple[_Root | None, Polynomial]]:
    """The earlier root, or else the counter, that each is made from, and the uniform distance.

    Neighbours in an unrolled loop are mostly one distance apart, which then takes one register.
    """
    links: dict[_Root, tuple[_Root | None, Polynomial]] = {}
    firsts: dict[tuple[Key, Block | None], _Root] = {}
    last: _Root | None = None
    for root in family:
        if root.uniform == family[0].uniform:
            links[root] = None, {}
        elif (first := firsts.setdefault((key_of(root.uniform), root.value.block), root)) is not root:
            links[root] = first, {}
        else:
            source = last if last is not None and last.value.block is root.value.block else None
            links[root] = source, plus(root.uniform, (source or family[0]).uniform, root.value.type.bits, -1)
            last = root
    return links


def _fits(known: KnownBits, offset: Polynomial) -> bool:
    """Whether it is an unsigned 32-bit number."""
    largest = 0
    for product, coefficient in offset.items():
        if coefficient < 0 or any(extension == "sext" for _, extension in product):
            return False
        for value, _ in product:
            coefficient *= known.of(value)
        largest += coefficient
    return largest >> 32 == 0


def _bits(known: KnownBits, polynomial: Polynomial) -> int:
    """The low bits that it may have set. A product that is no shift may set any from its lowest up."""
    total = 0
    for product, coefficient in polynomial.items():
        is_shift = len(product) == 1 and coefficient & coefficient - 1 == 0 and product[0][1] != "sext"
        for value, _ in product:
            coefficient *= known.of(value)
        total = sum_bits(total, coefficient if is_shift or not product else -(coefficient & -coefficient))
    return total


def _cost(inst: Value, known: KnownBits) -> int:
    """Half cycles of the vector unit, or instructions of the scalar unit. Constant terms mostly join an offset."""
    op, dwords = inst.op, inst.type.dwords
    add = dwords * (2 if inst.level else 1)
    if op == "phi":
        return add
    if op == "mul":
        is_slow = inst.level != 0 and any(known.of(arg) >> 24 for arg in inst.args)
        return add * (3 if is_slow else dwords)
    if op == "getelementptr":
        return sum([add + (stride != 1) * dwords for stride in inst.numbers])
    if op in ("add", "sub", "or"):
        return 0 if inst.args[1].op == "const" else add
    return dwords if op == "shl" else int(op == "sext")


class _Reducer:
    def __init__(self, preheader: Block, blocks: list[Block], affine: Affine, replacements: dict[Value, Value]) -> None:
        self.preheader = preheader
        self.blocks = blocks
        self.affine = affine
        self.replacements = replacements
        loop = affine.loop
        self.spare_vgprs = _SPARE_VGPRS if len(blocks) == loop.last - loop.first + 1 else 0
        self.spare_sgprs = _SPARE_SGPRS
        self.candidates: dict[Value, None] = {}  # made of the header's phis by operations that may keep them affine
        self.kept: set[Value] = set()  # those that stay whatever else is rewritten
        self.builder = Builder(preheader, affine)
        self.tested: list[Value] = []  # by the branches that leave the loop

    def run(self, escaping: set[Value]) -> None:
        needed = self._find_candidates(escaping)
        for bits in (64, 32):  # if an address stays as it is, its index may still be stepped
            groups: dict[tuple[Type, Key], list[_Root]] = {}
            for root in self._roots(needed, bits):
                groups.setdefault((root.value.type, key_of(root.step)), []).append(root)
            for roots in groups.values():
                families: dict[Key, list[_Root]] = {}
                for root in roots:
                    families.setdefault(key_of(root.start), []).append(root)
                old = self._sources([root.value for root in roots])
                if self._pays(old, list(families.values())):
                    for family in families.values():
                        self._rewrite(family)
                else:
                    needed.update([value for value in old if value.type.bits < bits and self._feeds_wider(value, old)])
        for block in self.blocks if self.builder.before else ():
            block.insts = [new for inst in block.insts for new in (*self.builder.before.get(inst, ()), inst)]

    def _find_candidates(self, escaping: set[Value]) -> set[Value]:
        """Returns those that are used by something else."""
        loop, candidates = self.affine.loop, self.candidates
        candidates.update({phi: None for phi in loop.header.phis if phi.type.kind <= POINTER and _can_step(phi)})
        needed: set[Value] = set()
        for block in self.blocks:
            _spell_out_extensions(block)
            for inst in block.insts if block is loop.header else block.phis + block.insts:
                used = [arg for arg in inst.args if arg in candidates]
                if not used:
                    continue
                is_closed = len(used) == sum([self.affine.is_inside(arg) for arg in inst.args])
                if is_closed and inst.op in _MAY_BE_AFFINE and _can_step(inst):
                    candidates[inst] = None
                else:
                    needed.update(used)
            if not all(loop.contains(target) for target in block.succs):
                self.tested += block.insts[-1].args[0].args
        for phi in loop.header.phis:
            if phi not in candidates or self.affine.evolution(phi) is None and phi.type is not I64:
                needed.update(phi.args)
        # The counters that end the loop keep their form, from which later passes learn their range.
        self.kept = self._sources([value for value in self.tested if value.op != "trunc"])
        return needed | (escaping & candidates.keys())

    def _roots(self, needed: set[Value], bits: int) -> list[_Root]:
        roots = []
        extended = {arg for value in self.candidates if value.type.bits > bits for arg in value.args}
        for value in reversed(self.candidates):
            if value in needed and value not in self.kept and value.type.bits == bits:
                # Under an extension, a constant joins an offset only by the flags, which a new sum would lack.
                is_offset = (
                    value in extended and value.flags and value.op in ("add", "or") and value.args[1].op == "const"
                )
                evolution = None if is_offset else self.affine.evolution(value)
                if evolution is not None and evolution.step:
                    roots.append(_Root(value, evolution, self.affine))
                else:
                    needed.update(value.args)
        return roots[::-1]

    def _sources(self, values: list[Value]) -> set[Value]:
        """The candidates that these are made of, with themselves."""
        found: set[Value] = set()
        pending = list(values)
        while pending:
            value = pending.pop()
            if value in self.candidates and value not in found and value not in self.kept:
                found.add(value)
                pending += value.args
        return found

    def _feeds_wider(self, value: Value, among: set[Value]) -> bool:
        return any(user.type.bits > value.type.bits and value in user.args for user in among)

    def _pays(self, old: set[Value], families: list[list[_Root]]) -> bool:
        """If so, it takes the registers."""
        affine = self.affine
        first = families[0][0]
        dwords = first.value.type.dwords
        steps = {arg for value in old if value.op == "phi" for arg in value.args}
        gain = sum([_cost(value, affine.known) for value in old if value not in steps])
        held = {arg for value in old if value.op != "phi" for arg in value.args if not affine.is_inside(arg)}
        held.update([value for value in old if value.op == "phi"])
        vgprs = -sum([value.type.dwords for value in held if affine.level(value)])
        vgprs += len({key_of(root.lane) for family in families for root in family if root.lane})
        vgprs += dwords if affine.level_of(first.step) else 0
        sgprs = 0
        distances: set[Key] = set()
        for family in families:
            leader = family[0]
            own = [key_of(distance) for _, distance in _links(family).values() if distance]
            distances.update(own)
            gain -= (1 + len(own) - (own == [key_of(leader.step)])) * dwords * (2 if leader.in_vgprs else 1)
            vgprs += dwords * leader.in_vgprs
            sgprs += dwords * (not leader.in_vgprs)
        sgprs += dwords * len(distances)
        if gain < (0 if vgprs < 0 else _LEAST_GAIN) or vgprs > self.spare_vgprs or sgprs > self.spare_sgprs:
            return False
        self.spare_vgprs -= max(vgprs, 0)
        self.spare_sgprs -= sgprs
        return True

    def _rewrite(self, family: list[_Root]) -> None:
        leader = family[0]
        model, type, header = leader.value, leader.value.type, self.affine.loop.header
        bits, latch = type.bits, self.blocks[-1]
        known, least = self.affine.known, min([root.number for root in family])
        stepped = _bits(known, leader.step) | _LARGEST_OFFSET
        stepped = -(stepped & -stepped)  # the bits that the trips may change
        start = plus(leader.start | leader.uniform, {(): least}, bits)
        is_next = len(family) == 1 and model in self.tested  # so that the counter can step in place before the test
        self.builder.freezes = any(root.uniform != leader.uniform for root in family)
        first = self.builder.invariant(plus(start, leader.step, bits, -is_next), type, model)
        counter = new_phi(header, type, [first], [self.preheader])
        counter.ordinal = model.ordinal
        counter.level = self.affine.level(first) | self.affine.level_of(leader.step) | DIVERGENT * header.is_masked
        counter.args.append(self.builder.moved(counter, leader.step, latch.insts[-1]))
        counter.targets.append(latch)
        sums: dict[_Root | None, Value] = {None: counter}
        for root, (source, distance) in _links(family).items():
            place = header.insts[0] if root.value.op == "phi" else root.value
            new = sums[root] = self.builder.moved(sums[source], leader.step if is_next else distance, place)
            if root.lane:
                offset = self.builder.emit(
                    "zext", I64, [self.builder.invariant(_narrowed(root.lane), I32, model)], model, None
                )
                new = self.builder.sum(new, offset, model, place)
            # A constant in bits that are clear cannot carry, so it may join an offset even under an extension.
            low = root.number - least & ~stepped
            if type.kind == POINTER or low & _bits(known, root.start | root.uniform | {(): least}):
                low = 0
            new = self.builder.moved(new, plus({}, {(): root.number - low - least}, bits), place)
            if low:
                new = self.builder.emit("or", type, [new, constant(type, low)], model, place)
                new.flags = DISJOINT
            new.name = new.name or root.value.name
            root.value.name = ""
            self.replacements[root.value] = new


def _narrowed(polynomial: Polynomial) -> Polynomial:
    """Modulo 2**32."""
    narrow: Polynomial = {}
    for product, coefficient in polynomial.items():
        factors = tuple([(value, extension if value.type.bits < 32 else "") for value, extension in product])
        narrow = plus(narrow, {factors: coefficient}, 32)
    return narrow
