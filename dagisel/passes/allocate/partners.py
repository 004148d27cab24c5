"""Finds the instructions that could issue as a pair, and says which VGPRs must then be odd or even.

The halves of a pair differ in the parity of their results, of their first sources and of their second sources. Each
instruction takes the nearest earlier partner that agrees with the pairs so far, as the `pair` pass will. What comes out
is only a wish: colouring grants it where that costs no occupancy.

An instruction with three VGPR sources and no partner wishes them in different banks, each of which gives one a cycle.
"""

from __future__ import annotations

from typing import Final

from dagisel.isa.inst import LITERAL, VECTOR
from dagisel.isa.limits import VGPR_BANKS
from dagisel.isa.table import VALU
from dagisel.mir.model import MachineBlock, MachineInst
from dagisel.passes.allocate.liveness import Life, Liveness
from dagisel.passes.pair import PAIRABLE, SECOND_ONLY, SWAPPABLE, WINDOW, ends_window, may_be_half

_ALL_BANKS: Final = (1 << VGPR_BANKS) - 1
_EVEN_BANKS: Final = 0b0101


class _Parity:
    """Of a web's first register or of a lone temp's, relative to its parent's. A root has its own once it is placed."""

    __slots__ = ("crowds", "flip", "parent", "placed", "rivals")

    def __init__(self) -> None:
        self.parent: _Parity | None = None
        self.flip = 0
        self.placed = -1
        self.crowds: list[list[Life]] = []  # the sources of each pair of multiply-adds that reads it
        self.rivals: list[tuple[int, Life]] = []  # a lane of it, and what a lone instruction reads beside that

    def root(self) -> tuple[_Parity, int]:
        node, flip = self, 0
        while node.parent is not None:
            node, flip = node.parent, flip ^ node.flip
        return node, flip


class _Half:
    __slots__ = ("addend", "is_paired", "is_second", "literal", "orders", "result", "slot")

    def __init__(self, slot: int, result: Life, is_second: bool) -> None:
        self.slot = slot
        self.result = result
        self.is_second = is_second
        self.is_paired = False
        self.orders: list[tuple[Life | None, Life | None]] = []  # its first two sources, where they are VGPRs
        self.addend: Life | None = None
        self.literal = -1


class Partners:
    """With `has_room`, a result may take its register early, so that its instruction can move up."""

    def __init__(self, liveness: Liveness, has_room: bool) -> None:
        self.lives = liveness.lives
        self.has_room = has_room
        self.parities: dict[object, _Parity] = {}  # by web or life
        looping: list[MachineBlock] = []
        straight: list[MachineBlock] = []
        loop_end = -1
        for block in liveness.machine.blocks:
            loop_end = max(loop_end, block.loop_last)
            (looping if block.index <= loop_end else straight).append(block)
        for block in looping[::-1] + straight:  # loops choose first
            single: list[_Half] = []
            triples: list[tuple[MachineInst, MachineInst | None, _Half | None]] = []
            last: MachineInst | None = None
            slot = liveness.bounds[block.index] + len(block.labels[0].insts) + 1
            for inst in block.labels[1].insts:
                assert isinstance(inst, MachineInst)
                slot += 1
                uses, half = inst.uses, None
                if inst.op.unit != VALU:
                    if single and ends_window(inst):
                        single = []
                    continue
                if (inst.op.name in PAIRABLE or inst.op.name == "v_fma_f32") and not inst.fields:
                    half = self._half(inst, slot)
                    if half is not None and not self._find_partner(half, single):
                        single.append(half)
                if len(uses) == 3 and uses[2].bank == uses[0].bank == uses[1].bank == VECTOR and uses[0] is not uses[1]:
                    triples.append((inst, last, half))
                last = inst
            for inst, last, half in triples:
                if half is None or not half.is_paired:
                    self._keep_apart(inst, last)

    def _keep_apart(self, inst: MachineInst, last: MachineInst | None) -> None:
        """What the last vector instruction read or wrote comes from no bank."""
        fresh: list[Life] = []
        for use in inst.uses:
            life = self.lives.get(use)
            if life is not None and (last is None or use not in last.defs and use not in last.uses):
                for other in fresh:
                    if (other.web or other) is not (life.web or life):
                        self._parity(life).rivals.append((life.lane, other))
                        self._parity(other).rivals.append((other.lane, life))
                fresh.append(life)

    def _half(self, inst: MachineInst, slot: int) -> _Half | None:
        lives, uses, name = self.lives, inst.uses, inst.op.name
        result = lives.get(inst.defs[0])
        if result is None:  # a whole-wave value, which has its register
            return None
        half = _Half(slot, result, name in SECOND_ONLY)
        for use in uses:
            half.literal = use.value if use.code == LITERAL else half.literal
        if name == "v_fma_f32":  # as `peephole` will shorten it
            x, y, z = uses if uses[1].bank == VECTOR else (uses[1], uses[0], uses[2])
            half.addend = lives.get(z)
            if x.code == LITERAL and half.addend is not None and not _shares_register(half.addend, result):
                x, y = y, z
            elif y.bank != VECTOR or z.code != LITERAL and not _shares_register(half.addend, result):
                return None
            uses = [x, y]
        elif not may_be_half(inst) or len(uses) == 1 and _shares_register(lives.get(uses[0]), result):
            return None
        first, second = lives.get(uses[0]), lives.get(uses[1]) if len(uses) > 1 else None
        half.orders.append((first, second))
        if first is not None and (name in SWAPPABLE or name == "v_fma_f32"):
            half.orders.append((second, first))
        return half

    def _find_partner(self, half: _Half, single: list[_Half]) -> bool:
        ready = 0
        for life in [half.orders[0][0], half.orders[0][1], half.addend]:
            if life is not None and ready < life.start < half.slot:
                ready = life.start
        for at in range(len(single) - 1, -1, -1):
            other = single[at]
            if other.slot < half.slot - WINDOW:
                break
            if other.slot <= ready and other.result.end <= half.slot or half.is_second and other.is_second:
                continue
            if other.literal != half.literal and other.literal >= 0 and half.literal >= 0:
                continue
            for mine in half.orders:
                for theirs in other.orders[: 1 if len(half.orders) > 1 and half.orders[0][0] is None else 2]:
                    if self._make_differ([(mine[0], theirs[0]), (mine[1], theirs[1]), (half.result, other.result)]):
                        self._join(other, half, other.slot > ready)
                        del single[at]
                        return True
        return False

    def _join(self, first: _Half, second: _Half, rises: bool) -> None:
        first.is_paired = second.is_paired = True
        result = second.result
        if rises and self.has_room and result.web is None and not result.ranges:
            result.start = first.slot
        if first.addend is not None and second.addend is not None:
            sources = (*first.orders[0], *second.orders[0], first.addend, second.addend)
            crowd = [life for life in dict.fromkeys(sources) if life is not None]
            for parity in dict.fromkeys([self._parity(life) for life in crowd]):
                parity.crowds.append(crowd)

    def _parity(self, life: Life) -> _Parity:
        key = life.web or life
        return self.parities.get(key) or self.parities.setdefault(key, _Parity())

    def _make_differ(self, couples: list[tuple[Life | None, Life | None]]) -> bool:
        """All of them, or none."""
        linked: list[_Parity] = []
        for one, other in couples:
            if one is None or other is None:
                continue
            first, flip = self._parity(one).root()
            second, other_flip = self._parity(other).root()
            flip ^= other_flip ^ (one.lane ^ other.lane ^ 1) & 1
            if first is not second:
                first.parent, first.flip = second, flip  # the later one's is most often new, which keeps trees flat
                linked.append(first)
            elif flip:
                for node in linked:
                    node.parent = None
                return False
        return True

    def banks_for(self, job: object) -> tuple[int, int]:
        """For its first register, a bit for each bank: those that let its pairs form, and the best of them."""
        parity = self.parities[job]
        root, flip = parity.root()
        banks = _ALL_BANKS if root.placed < 0 else _EVEN_BANKS << (root.placed ^ flip)
        if not parity.crowds and not parity.rivals:
            return banks, banks
        conflicts = [0] * VGPR_BANKS
        for lane, rival in parity.rivals:
            if rival.temp.code >= 0:
                conflicts[(rival.temp.code - lane) % VGPR_BANKS] += 1
        for crowd in parity.crowds:  # a bank gives two sources of a pair in time, but not three
            taken = [life.temp.code % VGPR_BANKS for life in crowd if life.temp.code >= 0]
            for life in crowd if len(taken) > 2 else ():
                if (life.web or life) is job:
                    for bank in range(VGPR_BANKS):
                        conflicts[(bank - life.lane) % VGPR_BANKS] += taken.count(bank) == 2
        fewest = min([count for bank, count in enumerate(conflicts) if banks >> bank & 1])
        return banks, banks & sum([1 << bank for bank, count in enumerate(conflicts) if count == fewest])

    def place(self, job: object, register: int) -> None:
        root, flip = self.parities[job].root()
        if root.placed < 0:
            root.placed = register & 1 ^ flip

    def forget_places(self) -> None:
        for parity in self.parities.values():
            parity.placed = -1


def _shares_register(one: Life | None, other: Life) -> bool:
    return one is not None and one.web is not None and one.web is other.web and one.lane == other.lane
