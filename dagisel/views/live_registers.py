"""Register pressure: how many are live along the code, what is live at the peak, and what that costs."""

from collections import Counter
from dataclasses import dataclass, field
from html import escape
from itertools import accumulate
from typing import Final

from dagisel.isa.inst import SCALAR, VECTOR
from dagisel.mir.model import MachineFunction, MachineInst, Temp
from dagisel.passes.allocate.liveness import Liveness, ranges_of
from dagisel.pipeline import Job
from dagisel.target.chips import MAX_WAVES_PER_SIMD
from dagisel.views.names import symbol_name
from dagisel.views.subject import Subject
from dagisel.views.watch import Watch, is_last_before_allocation

_BANKS: Final = {VECTOR: "VGPRs", SCALAR: "SGPRs"}
_COLOURS: Final = {VECTOR: "#c2570c", SCALAR: "#1a56db"}
_STRETCHES: Final = 20
_BAR: Final = 40
_MOST_LISTED: Final = 40
_WIDTH, _HEIGHT, _LEFT, _TOP = 400, 130, 34, 38  # of the plot's own area


@dataclass
class _Bank:
    counts: list[tuple[MachineInst, int]] = field(default_factory=list)  # live after each instruction
    at_peak: list[Temp] = field(default_factory=list)


def _measure(machine: MachineFunction, bank: int) -> _Bank:
    """By the allocator's own live ranges."""
    liveness = Liveness(machine, bank)
    spans = [(life.temp, ranges_of(life)) for life in liveness.lives.values()]
    changes = [0] * (liveness.bounds[-1] + 2)
    for _, ranges in spans:
        for at, slot in enumerate(ranges):
            changes[slot] += -1 if at & 1 else 1
    live = list(accumulate(changes))
    slots = {}
    for block in machine.blocks:
        slot = liveness.bounds[block.index]
        for label in block.labels:
            slots.update({inst: slot + at for at, inst in enumerate(label.insts, 1) if isinstance(inst, MachineInst)})
            slot += len(label.insts) + 1
    peak = max(slots.values(), key=live.__getitem__, default=0)
    at_peak = [temp for temp, ranges in spans if sum(edge <= peak for edge in ranges) & 1]
    return _Bank([(inst, live[slot]) for inst, slot in slots.items()], at_peak)


class Meter:
    """An observer, which measures both banks on each side of allocation."""

    def __init__(self) -> None:
        self.wanted: dict[int, _Bank] = {}
        self.given: dict[int, _Bank] = {}

    def __call__(self, name: str, job: Job) -> None:
        if is_last_before_allocation(name, job):
            self.wanted = {bank: _measure(job.machine, bank) for bank in _BANKS}
        elif name == "allocate":
            self.given = {bank: _measure(job.machine, bank) for bank in _BANKS}


class Pressure:
    def __init__(self, watch: Watch, meter: Meter) -> None:
        assert watch.listing is not None
        self.watch = watch
        self.meter = meter
        self.listing = watch.listing
        self.title = f"{symbol_name(watch.job.name)}, {watch.job.subtarget.chip.name}"
        self.lines = [line.number for line in self.listing.lines if line.inst]
        self.live = {bank: self._along(meter.given[bank]) for bank in _BANKS}  # for each of `lines`

    def _along(self, bank: _Bank) -> list[int]:
        """What a later pass added has the count before it, and what left no code gives its count to the next."""
        counts: dict[int, int] = {}
        carried = 0
        for inst, count in bank.counts:
            carried = max(carried, count)
            heirs = self.watch.lineage.origins[inst].heirs()
            for number in (self.listing.numbers[heir.inst] for heir in heirs):
                counts[number] = max(counts.get(number, 0), carried)
            carried = 0 if heirs else carried
        return list(accumulate(self.lines, lambda last, number: counts.get(number, last), initial=0))[1:]

    def _next_wave(self) -> tuple[int, int]:
        """The VGPRs that would give more waves, and how many; zeros if VGPRs are not what limits them."""
        kernel, subtarget = self.watch.kernel, self.watch.job.subtarget
        chip, lanes = subtarget.chip, subtarget.wave_size
        if kernel is None or not chip.waves_for_vgprs(kernel.vgprs, lanes) == kernel.occupancy < MAX_WAVES_PER_SIMD:
            return 0, 0
        vgprs = chip.vgprs_for_waves(kernel.occupancy + 1, lanes)
        return vgprs, chip.waves_for_vgprs(vgprs, lanes)

    def occupancy(self) -> list[str]:
        kernel, subtarget = self.watch.kernel, self.watch.job.subtarget
        if kernel is None:
            return [f"It is no kernel, so it has no occupancy of its own. It may use {subtarget.vgpr_limit} VGPRs."]
        lines = [f"It takes {kernel.vgprs} VGPRs, {kernel.sgprs} SGPRs and {kernel.lds_bytes} bytes of LDS."]
        waves = f"Occupancy is {kernel.occupancy} waves for each SIMD"
        vgprs, more = self._next_wave()
        if vgprs:
            fewer = kernel.vgprs - vgprs
            return [*lines, f"{waves}, limited by VGPRs. {more} waves need {vgprs} VGPRs, which is {fewer} fewer."]
        if kernel.occupancy == MAX_WAVES_PER_SIMD:
            spare = subtarget.chip.vgprs_for_waves(kernel.occupancy, subtarget.wave_size)
            return [*lines, f"{waves}, the most that the chip has. That holds up to {spare} VGPRs."]
        allowed = subtarget.chip.waves_for_vgprs(kernel.vgprs, subtarget.wave_size)
        return [*lines, f"{waves}, limited by LDS. Its VGPRs would allow {allowed}."]

    def peak(self, bank: int) -> list[str]:
        live, name = self.live[bank], _BANKS[bank]
        most, wanted = len(self.meter.given[bank].at_peak), len(self.meter.wanted[bank].at_peak)
        if not most or not live:
            return [f"No {name} are live."]
        before = f" ({wanted} before spilling)" if wanted > most else ""
        held = Counter(self.watch.held([temp]) for temp in self.meter.given[bank].at_peak)
        rows = [f"{count:>5}  {what}" for what, count in held.most_common()]
        return [
            f"The peak is {most} live {name}{before}, at assembly line {self.lines[live.index(max(live))]}:",
            *_some(rows),
        ]

    def spills(self) -> list[str]:
        counts: dict[str, Counter[str]] = {}
        for origin in self.watch.lineage.origins.values():
            if origin.made_by == "allocate" and origin.role in ("spill", "reload"):
                for temp in origin.held:
                    counts.setdefault(f"{'SV'[temp.bank]}GPR  {self.watch.held([temp])}", Counter())[origin.role] += 1
        rows = [f"  {what}: {count['spill']} stored, {count['reload']} reloaded" for what, count in counts.items()]
        return ["Spilled, in dwords:", *_some(rows)] if rows else ["Nothing was spilled."]

    def along(self) -> list[str]:
        step = -(-len(self.lines) // _STRETCHES) or 1
        scale = _BAR / max([*self.live[VECTOR], 1])
        rows = ["Most live, by assembly line:", f"  {'lines':<13}SGPRs  VGPRs"]
        for at in range(0, len(self.lines), step):
            lines, (vgprs, sgprs) = self.lines[at : at + step], (max(self.live[b][at : at + step]) for b in _BANKS)
            span = f"{lines[0]}-{lines[-1]}" if len(lines) > 1 else lines[0]
            rows.append(f"  {span:<13}{sgprs:>5}  {vgprs:>5}  {'#' * round(vgprs * scale)}".rstrip())
        return rows

    def summary(self) -> list[list[str]]:
        return [self.occupancy(), *map(self.peak, _BANKS), self.spills()]

    def to_text(self) -> str:
        first, *rest = self.summary()
        return "\n\n".join("\n".join(lines) for lines in [[self.title, *first], self.along(), *rest]) + "\n"

    def to_svg(self) -> str:
        vgprs, waves = self._next_wave()
        top = max([*self.live[VECTOR], *self.live[SCALAR], vgprs, 1])
        step, bottom = _WIDTH / max(len(self.lines), 1), _TOP + _HEIGHT

        def y(count: int) -> float:
            return round(bottom - count * _HEIGHT / top, 1)

        def text(x: float, y: float, words: object, anchor: str = "start", colour: str = "#444") -> str:
            return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{escape(str(words))}</text>'

        parts = [f'<rect class="area" x="{_LEFT}" y="{_TOP}" width="{_WIDTH}" height="{_HEIGHT}" fill="#f6f8fa"/>']
        parts.append(text(_LEFT, 13, f"{self.title}: live registers", colour="black"))
        for at, (bank, name) in enumerate(_BANKS.items()):
            live = self.live[bank]
            steps = [f"H{_LEFT + x * step:.1f}V{y(n)}" for x, n in enumerate(live) if not x or n != live[x - 1]]
            path = f"M{_LEFT} {bottom}{''.join(steps)}H{_LEFT + _WIDTH}"
            parts.append(f'<path d="{path}" fill="none" stroke="{_COLOURS[bank]}" stroke-width="1.3"/>')
            parts.append(text(_LEFT + 110 * at, 30, f"{name}, peak {max(live, default=0)}", colour=_COLOURS[bank]))
        if vgprs:
            parts.append(f'<path d="M{_LEFT} {y(vgprs)}h{_WIDTH}" stroke="#2e8540" stroke-dasharray="4 3"/>')
            parts.append(text(_LEFT + _WIDTH, 30, f"- - {vgprs} VGPRs give {waves} waves", "end", "#2e8540"))
        for at, line in enumerate(line for line in self.listing.lines if line.inst):
            if line.inst and self.watch.lineage.origins[line.inst].role in ("spill", "reload"):
                parts.append(f'<path d="M{_LEFT + at * step:.1f} {bottom}v5" stroke="#c81e1e"/>')
        parts += [text(_LEFT - 4, y(count) + 4, count, "end") for count in sorted({0, top // 2, top})]
        ends = self.lines or [0]
        parts += [text(_LEFT, bottom + 17, ends[0]), text(_LEFT + _WIDTH, bottom + 17, ends[-1], "end")]
        parts.append(
            text(_LEFT + _WIDTH / 2, bottom + 17, "assembly line; a red tick is a spill or a reload", "middle")
        )
        width, height = _LEFT + _WIDTH + 10, bottom + 24
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" '
            f'font-size="11"><rect width="{width}" height="{height}" fill="white"/>{"".join(parts)}</svg>\n'
        )

    def __str__(self) -> str:
        return self.to_text()

    def _repr_svg_(self) -> str:
        return self.to_svg()


def _some(rows: list[str]) -> list[str]:
    return rows[:_MOST_LISTED] + ([f"  and {len(rows) - _MOST_LISTED} more"] if len(rows) > _MOST_LISTED else [])


def pressure_of(subject: Subject, function: str) -> Pressure:
    meter = Meter()
    watch = Watch(subject, function, meter)
    if watch.failure is not None:
        raise watch.failure
    return Pressure(watch, meter)
