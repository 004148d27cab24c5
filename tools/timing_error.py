"""Sets the timing model beside thread traces from real cards: python tools/timing_error.py FOLDER.

The traces are tinygrad's SQTT captures, as tab-separated rows of wave, issue cycle, the cycle of the ALU's report,
packet type, address, code dwords and text. A file's name starts with its chip.

The model is told when every earlier instruction issued, and predicts when each wave issues its next. It is not told
what other waves do from then on, except that an older wave wins a unit that both want. A trace holds no addresses, so
every access is taken to hit without conflicts. A wave's first instruction has no predecessor, and is not counted.
"""

import argparse
import csv
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from dagisel.isa.decode import decode  # noqa: E402
from dagisel.isa.table import instruction_set  # noqa: E402
from dagisel.sim.step import Step  # noqa: E402
from dagisel.sim.timing.accesses import is_access, plain_access  # noqa: E402
from dagisel.sim.timing.costs import COUNTERS, MEMORY, SCALAR, VECTOR  # noqa: E402
from dagisel.sim.timing.simd import AT_BARRIER, Group, Simd  # noqa: E402
from dagisel.sim.timing.stream import Event, Lowering  # noqa: E402
from dagisel.target.chips import CHIPS, Chip  # noqa: E402

# Each name is fitted on one chip and left unseen on the other.
FITTED = (
    "gfx1100_gemm64", "gfx1100_sync", "gfx1100_wmma", "gfx1200_fill", "gfx1200_gemm_run", "gfx1200_handwritten",
    "gfx1200_plus",
)  # fmt: skip
TOLERANCE = 2
REPORT_DELAY = 8  # from the last cycle of an instruction in the vector ALU to its report, less one


@dataclass(frozen=True)
class Outcome:
    """The cycles since the wave's last instruction; or, if `in_alu`, those that it waited in the ALU."""

    text: str
    real: int
    predicted: int
    awaits_cache: bool = False
    in_alu: bool = False

    @property
    def is_right(self) -> bool:
        return abs(self.real - self.predicted) <= TOLERANCE


MEASURES: dict[str, Callable[[Outcome], bool]] = {
    "all instructions": lambda o: not o.in_alu,
    "stalls": lambda o: not o.in_alu and o.real > 1,
    "stalls, but for waits on caches": lambda o: not o.in_alu and o.real > 1 and not o.awaits_cache,
    "long stalls": lambda o: not o.in_alu and o.real > 1 + TOLERANCE,
    "long stalls, but for waits on caches": lambda o: not o.in_alu and o.real > 1 + TOLERANCE and not o.awaits_cache,
    "no stall": lambda o: not o.in_alu and o.real <= 1,
    "long stalls inside the vector ALU": lambda o: o.in_alu and o.real > TOLERANCE,
}


class TracedWave:
    def __init__(self, rows: list[dict[str, str]], chip: Chip) -> None:
        steps = []
        for row in rows:
            code = b"".join(int(word, 16).to_bytes(4, "little") for word in row["dwords"].split())
            inst, size = decode(instruction_set(chip), code, 0, 32)
            steps.append(Step(inst, int(row["pc"], 16), size, 32))
        accesses = [plain_access(step.inst) for step in steps if is_access(step.inst)]
        self.events = Lowering(chip, 32, True).events(steps, accesses)
        by_step = dict(zip(steps, rows, strict=True))
        self.rows = [by_step[event.cost.step] for event in self.events]

    def time(self, position: int, direction: int) -> int:
        """When an instruction issued or, as s_barrier_wait leaves no packet, its nearest neighbour on one side."""
        return next(int(row["issue"]) for row in self.rows[position::direction] if row["issue"])


def outcomes(path: Path) -> Iterator[Outcome]:
    chip = CHIPS[path.name.partition("_")[0]]
    lines = [line for line in path.read_text(encoding="utf-8-sig").splitlines() if not line.startswith("#")]
    by_wave = defaultdict(list)
    for row in csv.DictReader(lines, delimiter="\t"):
        if row["dwords"]:
            by_wave[int(row["wave"])].append(row)
    waves = {age: TracedWave(rows, chip) for age, rows in by_wave.items()}
    simd, group = Simd(chip), Group(len(waves))
    replays = {age: simd.replay(wave.events, age, group) for age, wave in waves.items()}
    order = sorted((wave.time(n, 1), age, n) for age, wave in waves.items() for n in range(len(wave.rows)))
    expected: dict[int, tuple[int, Event]] = {}
    parked: set[int] = set()

    def free(event: Event) -> int:
        vector = max(simd.vector_free, simd.trans_free if event.cost.trans else 0)
        return {VECTOR: vector, SCALAR: simd.scalar_free, MEMORY: simd.memory_free}.get(event.cost.kind, 0)

    def advance(age: int, time: int, position: int) -> None:
        """Tell a wave when it issued, and note when it expects to issue the instruction at `position`."""
        try:
            request = replays[age].send(time)
        except StopIteration:
            return
        if request == AT_BARRIER:
            parked.add(age)
        elif position < len(waves[age].events):
            event = waves[age].events[position]
            expected[age] = max(request >> 1, free(event)), event

    for time, age, position in order:
        wave = waves[age]
        row, event = wave.rows[position], wave.events[position]
        if not position:
            next(replays[age])
            advance(age, time - event.gap, 0)
        if age in parked:
            parked.remove(age)
            advance(age, time, position)
        predicted, _ = expected.pop(age)
        if not row["issue"]:
            time = predicted
        elif position:
            last = wave.time(position - 1, -1)
            text = f"{row['pc']} {row['instruction']}"
            yield Outcome(text, time - last, predicted - last, _awaits_cache(wave.events, position))
        advance(age, time, position + 1)
        if event.cost.kind == VECTOR and row["exec"]:
            ends = time + event.cost.busy
            real = int(row["exec"]) - REPORT_DELAY - ends
            yield Outcome(f"{row['pc']} {row['instruction']}", real, simd.vector_done - ends, in_alu=True)
        for other, (when, waiting) in expected.items():
            if waiting.cost.kind == event.cost.kind and (time < when or (time == when and age < other)):
                expected[other] = max(when, free(waiting)), waiting


def _awaits_cache(events: list[Event], position: int) -> bool:
    """Whether an instruction waits on the counter of the wave's last scalar or vector memory access of some kind."""
    for counter, limit in events[position].cost.limits:
        if COUNTERS[counter] != "ds":
            if limit < 63:
                return True
        elif limit < 63:
            earlier = (e.cost for e in reversed(events[:position]) if counter in e.cost.counters)
            if not all(cost.is_lds for cost in [next(earlier, None)] if cost):
                return True
    return False


def table(halves: dict[str, list[Outcome]]) -> str:
    lines = [f"| Within {TOLERANCE} cycles | " + " | ".join(halves) + " |", "| --- |" + " ---: |" * len(halves)]
    for name, counts in MEASURES.items():
        cells = []
        for half in halves.values():
            chosen = [outcome for outcome in half if counts(outcome)]
            cells.append(f"{sum(o.is_right for o in chosen) / len(chosen):.1%} of {len(chosen)}" if chosen else "none")
        lines.append(f"| {name} | " + " | ".join(cells) + " |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="holds the traces, CHIP_*.tsv")
    parser.add_argument(
        "--fitting", action="store_true", help="read the fitted half alone, and list its commonest errors"
    )
    args = parser.parse_args()
    paths = sorted(args.folder.glob("gfx*_*.tsv"))
    if not paths:
        parser.error(f"{args.folder} holds no traces")
    halves = {"Fitted": [o for path in paths if path.name.startswith(FITTED) for o in outcomes(path)]}
    if args.fitting:
        errors = defaultdict(Counter[tuple[int, int]])
        for outcome in halves["Fitted"]:
            if not outcome.is_right:
                errors[outcome.text + " (in the ALU)" * outcome.in_alu][outcome.real, outcome.predicted] += 1
        for text, pairs in sorted(errors.items(), key=lambda item: -item[1].total())[:40]:
            print(pairs.total(), text, *(f"{real} for {model} x{n};" for (real, model), n in pairs.most_common(4)))
    else:
        halves["Unseen"] = [o for path in paths if not path.name.startswith(FITTED) for o in outcomes(path)]
    print(table(halves))


if __name__ == "__main__":
    main()
