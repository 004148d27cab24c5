"""Watches the addresses of a run, to find each access's LDS bank conflicts, its cache lines, and where they come from.

Waves that the simulator runs one after another would run together on a GPU. So only a wave's own recent lines count as
being in L0, those that any wave has touched as being in L2, and the rest as far away.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Final, NamedTuple

from dagisel.isa.inst import Inst
from dagisel.isa.table import ATOMIC, EXPORT, INVALIDATE, LDS, LDS_DIRECT, LOAD, SMEM, STORE, TRANSPOSES, VMEM
from dagisel.sim.addressing import locator
from dagisel.sim.fault import Fault
from dagisel.sim.lanes import Lanes
from dagisel.sim.memory import Part
from dagisel.sim.operands import scalar_reader
from dagisel.sim.program import Program
from dagisel.sim.step import Context, Step
from dagisel.sim.wave import Wave

LINE_BYTES: Final = 128
_LDS_LATENCY: Final = 32
_SCALAR_HIT: Final = 30
_SCALAR_MISS: Final = 175
_SCALAR_LINE_BYTES: Final = 64
_L0_LATENCY: Final = 81
_L2_LATENCY: Final = 240
_JUST_STORED_LATENCY: Final = 300
_STORE_LATENCY: Final = 330
_FAR_LATENCY: Final = 490  # the slow end of the Infinity Cache, and the fast end of DRAM
_L0_SHARE: Final = 64  # the lines that one wave can count on
_STORED: Final = -1
_LDS_BANKS: Final = 32
_WIDE_LDS_LOADS: Final = {3: 4, 4: 6}  # cycles, by dwords
_CROSSBAR_CYCLES: Final = 5
_UNADDRESSED: Final = ("ds_append", "ds_consume", "ds_bvh")


class Access(NamedTuple):
    latency: int  # from the time that it gets its port
    port: int  # cycles of the port that the two SIMDs of a compute unit share
    banks: int = 0  # passes through the LDS banks, which four SIMDs share in WGP mode


class Log:
    """One wave's accesses: one for each scalar load, LDS and vector memory instruction that it executed."""

    def __init__(self) -> None:
        self.accesses: list[Access] = []
        self.scratch_bytes = 0  # for a lane
        self.fills = 0
        self.lines: dict[int, int] = {}  # the number of the fill that brought each into L0, or _STORED


def is_access(inst: Inst) -> bool:
    return inst.op.unit in (LDS, VMEM, EXPORT, LDS_DIRECT) or (inst.op.unit == SMEM and bool(inst.op.effects & LOAD))


def plain_access(inst: Inst) -> Access:
    """What an access costs if it hits, with no conflict, in wave32."""
    op = inst.op
    if op.unit == SMEM:
        return Access(_SCALAR_HIT, 0)
    dwords = -(-_bytes_moved(inst) // 4)
    if op.unit in (LDS, LDS_DIRECT):
        return _lds_access(inst, dwords, dwords)
    if op.is_image and inst.defs:  # its texels have no addresses, so each is taken to lie in L2
        return Access(_L2_LATENCY, dwords)
    return Access(_STORE_LATENCY if op.effects & (STORE | ATOMIC) and not inst.defs else _L0_LATENCY, dwords)


def _bytes_moved(inst: Inst) -> int:
    """For each lane."""
    if inst.op.is_image:
        return 4 * (inst.defs or inst.uses)[0].size
    if widths := re.findall(r"_[biuf](\d+)", inst.op.name):
        return int(widths[-1]) // 8 * (2 if "2addr" in inst.op.name else 1)
    return 4 * (inst.defs or inst.uses)[0].size if "format" in inst.op.name else 4


def _lds_access(inst: Inst, dwords: int, passes: int) -> Access:
    op = inst.op
    if "permute" in op.name:
        return Access(_LDS_LATENCY + _CROSSBAR_CYCLES - 1, _CROSSBAR_CYCLES, passes)
    if op.effects & (STORE | ATOMIC):
        least = dwords + 1
    else:
        least = _WIDE_LDS_LOADS.get(dwords, dwords) - (dwords == 4 and "2addr" in op.name)
    port = max(least, passes)
    return Access(_LDS_LATENCY + port - 1, port, passes)


def _bank_passes(lanes: Lanes, words: Lanes, dwords: int) -> int:
    """Lanes go in groups that ask for 32 dwords. A group takes as many passes as its busiest bank has addresses."""
    groups: defaultdict[int, set[int]] = defaultdict(set)
    for lane, word in zip(lanes.tolist(), words.tolist(), strict=True):
        groups[lane >> 5 - (dwords - 1).bit_length()].update(range(word, word + dwords))
    return sum(max(Counter(word % _LDS_BANKS for word in group).values()) for group in groups.values())


class Watcher:
    def __init__(self, program: Program) -> None:
        self._context = Context(program.isa, program.wave_size, 0)
        self.logs: defaultdict[int, Log] = defaultdict(Log)  # of the running workgroup, by wave
        self.lines: set[int] = set()  # all that vector instructions have touched, outside scratch
        self._scalar_lines: set[int] = set()

    def watch(self, step: Step) -> None:
        """Make an instruction log its access each time that it runs."""
        inst, act = step.inst, step.act
        if act is None or not is_access(inst):
            return
        plain, logs = plain_access(inst), self.logs
        observe = self._observer(inst, plain)

        def watched(w: Wave) -> int | None:
            log = logs[w.number]
            try:
                log.accesses.append(observe(w, log) if w.exec or inst.op.unit == SMEM else plain)
            except Fault:  # the instruction reports it
                log.accesses.append(plain)
            return act(w)

        step.act = watched

    def _observer(self, inst: Inst, plain: Access) -> Callable[[Wave, Log], Access]:
        op = inst.op
        if op.unit == SMEM:
            return self._scalar_observer(inst, plain)
        if op.effects & (LOAD | STORE | ATOMIC) and not (op.is_image or op.name.startswith(_UNADDRESSED)):
            return self._lds_observer(inst) if op.unit == LDS else self._vector_observer(inst)

        def observe(w: Wave, log: Log) -> Access:
            if op.effects & INVALIDATE:
                log.fills += _L0_SHARE
            return plain

        return observe

    def _scalar_observer(self, inst: Inst, hit: Access) -> Callable[[Wave, Log], Access]:
        base, read_offset = inst.uses[0].code, scalar_reader(inst.uses[1])

        def observe(w: Wave, log: Log) -> Access:
            address = (w.s[base] | (w.s[base + 1] & 0xFFFF) << 32) + read_offset(w) + inst.fields.get("offset", 0)
            line = address // _SCALAR_LINE_BYTES
            # Every wave reads the same arguments and constants.
            if line in self._scalar_lines or not w.group.memory.region_at(address).writable:
                return hit
            self._scalar_lines.add(line)
            return Access(_SCALAR_MISS, 0)

        return observe

    def _lds_observer(self, inst: Inst) -> Callable[[Wave, Log], Access]:
        locate, addresses = locator(inst, self._context, False), 2 if "2addr" in inst.op.name else 1
        dwords = -(-_bytes_moved(inst) // 4)
        known: dict[tuple[int, bytes], Access] = {}

        def observe(w: Wave, log: Log) -> Access:
            ((_, lanes, offsets),) = locate(w, 1, 0)
            words = offsets >> 2
            pattern = w.exec, (words - words[0]).tobytes()
            if pattern not in known:
                known[pattern] = _lds_access(inst, dwords, addresses * _bank_passes(lanes, words, dwords // addresses))
            return known[pattern]

        return observe

    def _vector_observer(self, inst: Inst) -> Callable[[Wave, Log], Access]:
        op, fields = inst.op, inst.fields
        locate, size = locator(inst, self._context, False), _bytes_moved(inst)
        least = -(-size // 4) * self._context.wave_size // 32 * (2 if op.effects & TRANSPOSES and size > 8 else 1)
        skips_l0 = op.effects & ATOMIC or fields.get("glc") or fields.get("scope")

        def observe(w: Wave, log: Log) -> Access:
            parts = locate(w, 1, 0)
            lines = {line for part in parts for line in _lines(w, part, size)}
            if any(region is w.scratch for region, _, _ in parts):
                log.scratch_bytes += size
            if inst.defs:
                latency = max([self._load(log, line) for line in lines] + [_L2_LATENCY if skips_l0 else _L0_LATENCY])
            else:
                latency = _STORE_LATENCY
                log.lines.update(dict.fromkeys(lines, _STORED))
            self.lines.update([line for line in lines if line >= 0])
            port = max(least, len(lines) - 1)
            return Access(latency + port - 1, port)

        return observe

    def _load(self, log: Log, line: int) -> int:
        fill = log.lines.get(line)
        if fill is not None and fill != _STORED and log.fills - fill < _L0_SHARE:
            return _L0_LATENCY
        log.lines[line] = log.fills = log.fills + 1
        if fill == _STORED:
            return _JUST_STORED_LATENCY
        return _L2_LATENCY if line < 0 or line in self.lines else _FAR_LATENCY


def _lines(w: Wave, part: Part, size: int) -> set[int]:
    """Scratch has a line for each dword, which holds all the lanes' copies. Its lines have negative numbers."""
    region, lanes, offsets = part
    if region is w.scratch:
        words = set(((offsets - lanes * region.stride) >> 2).tolist())
        return {~(word + more) for word in words for more in range(-(-size // 4))}
    return set() if region is w.group.lds else set(((offsets + region.base) // LINE_BYTES).tolist())
