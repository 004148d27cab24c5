"""Runs each function in a folder of LLVM's tests as llc's code and as ours, in the simulator, on the same random input.

    python tools/differential.py FOLDER                every file of its index.tsv, on one of the file's chips
    python tools/differential.py FOLDER --group graphics --every-chip
    python tools/differential.py FOLDER shl atomic -v  files with one of these words in their names; lists each excuse

Where the two differ in any bit, the IR is interpreted, and every byte of our result must be one that the IR allows. A
run means nothing, and is left out, where llc's own code faults or changes no memory.

In a file with graphics, or with `--shaders`, a shader runs as itself, with helper lanes. No interpreter judges that, so
a difference is excused only as a race, or if it goes once poison is zero and `unreachable` a return.
`check` looks at the code of both compilers.
"""

import argparse
import csv
import hashlib
import math
import re
import sys
from collections import Counter
from functools import cached_property, partial
from itertools import product
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT), str(ROOT / "tests")]

import numpy as np  # noqa: E402
import shader_runs  # noqa: E402
from interpret.group import Group  # noqa: E402
from interpret.judge import allowance, launched, outcomes_of, wrong_bytes  # noqa: E402
from interpret.memory import Piece  # noqa: E402
from interpret.syntax import Module  # noqa: E402
from interpret.values import MANTISSA_BITS, UNKNOWN, Stuck, Undefined, rank, to_float  # noqa: E402
from launches import GRAPHICS, make_case, runnable  # noqa: E402
from llc_code import link, llc_object, triple_of  # noqa: E402
from score import guarded  # noqa: E402

import dagisel  # noqa: E402
from dagisel.check.checker import check_code  # noqa: E402
from dagisel.loader.code_object import CodeObject  # noqa: E402

VERDICTS = SKIPPED, SAME, OPEN, CLOSE, UNDEFINED, LLC_FAULT, DIFFERENT = (
    "not meaningful",
    "same",
    "apart only where the IR leaves the result open",
    "apart only in floats that the interpreter cannot work out, by a NaN's bits or by allowed rounding",
    "our code faults where the IR's behaviour is undefined",
    "llc's fault",
    "different",
)
LLC_UNCLEAN, UNCLEAN = "`check` finds an error in llc's code", "`check` finds an error in our code"
_ASSUMPTIONS = ("no-nans-fp-math", "no-infs-fp-math")
_MAX_STEPS = 30_000
_CLOSE_ULPS = {16: 2, 32: 16, 64: 16}  # by the float's width
_MAY_ROUND = re.compile(
    r"\b(?:fast|afn|arcp|contract|reassoc|nsz|nnan|ninf|frem)\b|!fpmath|@llvm\.(?:fmuladd|exp|log|pow|sin|cos)"
)


def _run(case, code):
    """The buffers afterwards, or the reason why the run stopped; and its exports and image stores."""
    try:
        dispatch = launched(case, code, _MAX_STEPS)
    except dagisel.DagiselError as error:
        return " ".join(error.message.split()), {}
    return outcomes_of(dispatch), shader_runs.graphics_effects(dispatch.memory)


def _gravest(verdicts):
    return max(verdicts, key=lambda verdict: VERDICTS.index(verdict[0]))


def _compare_effects(ours, theirs, may_round):
    verdict = SAME, ""
    for place, is_race, *values in shader_runs.differences(ours, theirs):
        if is_race:
            verdict = _gravest([verdict, (OPEN, f"lanes race for {place}")])
            continue
        shown = [f"{value:#x}" if isinstance(value, int) else value or "absent" for value in values]
        verdict = DIFFERENT, f"{place} is {shown[0]}, and {shown[1]} from llc"
        if not all(isinstance(value, int) and value >> 32 == 0 for value in values):
            break
        floats = np.array(values, np.uint32).view(np.float32)
        is_near = may_round and np.isclose(*floats, rtol=_CLOSE_ULPS[32] * 2.0**-23, atol=0)
        if not is_near and not np.isnan(floats).all():
            break
        verdict = CLOSE, verdict[1]
    return verdict


def _differing_bytes(ours, theirs):
    for name in ours:
        data, marks, expected = (np.frombuffer(part, np.uint8) for part in (*ours[name], theirs[name].data))
        excused = np.frombuffer(theirs[name].never_set, np.uint8) != 0
        for offset in np.flatnonzero((data != expected) | (marks != 0) & ~excused).tolist():
            yield name, offset


def _are_close(cell, offset, ours, theirs, may_round):
    """By the type that was stored."""
    if not isinstance(cell, Piece) or cell.type.name not in MANTISSA_BITS or ours.never_set[offset]:
        return False
    type, a, b = cell.type, ours.scalar(cell, offset), theirs.scalar(cell, offset)
    nans = [math.isnan(to_float(bits, type)) for bits in (a, b)]
    return all(nans) if any(nans) else may_round and abs(rank(a, type) - rank(b, type)) <= _CLOSE_ULPS[type.bits]


def _describe(place, ours, theirs):
    name, offset = place
    a, b = (int.from_bytes(outcomes[name].data[offset & -4 :][:4], "little") for outcomes in (ours, theirs))
    return f"byte {offset} of {name}: its word is {a:#x}, and {b:#x} from llc"


def _judge(group, ours, theirs, may_round):
    """The verdict on two runs that differ, and its grounds."""
    if isinstance(ours, str):
        return (UNDEFINED, group.undefined[0]) if group.undefined else (DIFFERENT, ours)
    for name, offset in wrong_bytes(group, ours):
        allowed = group.buffers[name].candidates(offset)[0]
        return DIFFERENT, f"{_describe((name, offset), ours, theirs)}; the IR gives {allowed}"
    reasons = set()
    for name, offset in _differing_bytes(ours, theirs):
        reason = allowance(group, name, ours[name], offset)
        if reason == UNKNOWN.reason:
            cells = group.buffers[name].candidates(offset)
            if not any(_are_close(cell, offset, ours[name], theirs[name], may_round) for cell in cells):
                return DIFFERENT, f"{_describe((name, offset), ours, theirs)}; the interpreter cannot work it out"
        reasons.add(reason)
    for place in wrong_bytes(group, theirs):
        return LLC_FAULT, _describe(place, ours, theirs)
    return CLOSE if UNKNOWN.reason in reasons else OPEN, ", ".join(sorted(reasons))


class _Comparison:
    """Of one module on one chip. The folder `store` keeps llc's code for the next run."""

    def __init__(self, ir, chip, store, wave_size=32):
        self.ir, self.chip, self.store, self.wave_size = ir, chip, store, wave_size
        self.features = "+wavefrontsize64" if wave_size == 64 else ""

    @cached_property
    def llc(self):
        """None if llc fails."""
        path = self.store / hashlib.sha256(f"{self.chip}{self.features} -O2 {self.ir}".encode()).hexdigest()
        if not path.exists():
            try:
                flags = "-O2", f"-mattr={self.features}"
                path.write_bytes(link(llc_object(self.ir, self.chip, *flags, triple=triple_of(self.ir))))
            except AssertionError:
                path.touch()
        return CodeObject(data) if (data := path.read_bytes()) else None

    @cached_property
    def ours(self):
        return CodeObject(dagisel.compile(self.ir, mcpu=self.chip, mattr=self.features).hsaco)

    @property
    def can_run(self):
        return bool(self.llc) and not any(symbol.name and not symbol.defined for symbol in self.llc.symbols)

    def findings(self):
        """(function's name, verdict, grounds) for the first error of each name that `check` finds in either code."""
        for verdict, code in ((LLC_UNCLEAN, self.llc), (UNCLEAN, self.ours)):
            errors = {
                error.name: error for error in reversed(check_code(code.data, "", self.wave_size)) if error.is_error
            }
            yield from ((error.function, verdict, f"{error.message} [{name}]") for name, error in errors.items())

    @cached_property
    def module(self):
        return Module(self.ir)

    def _on_input(self, case, may_round):
        theirs, their_effects = _run(case, self.llc)
        if isinstance(theirs, str):
            return SKIPPED, ""
        if not their_effects and all(theirs[name].data == data.tobytes() for name, data in case.buffers.items()):
            return SKIPPED, ""
        ours, our_effects = _run(case, self.ours)
        if not isinstance(ours, str):
            verdict = _compare_effects(our_effects, their_effects, may_round)
            if verdict[0] == DIFFERENT or not any(_differing_bytes(ours, theirs)):
                return verdict
        try:
            group = Group(self.module, case, self.llc.kernel(case.kernel).descriptor.wave_size)
        except Undefined as error:
            return OPEN, str(error)
        except Stuck as error:
            found = ours if isinstance(ours, str) else _describe(next(_differing_bytes(ours, theirs)), ours, theirs)
            return DIFFERENT, f"{found}; the interpreter stops at {error}"
        return _judge(group, ours, theirs, may_round)

    def of_function(self, function, name, body):
        """The gravest verdict on any input, and its grounds."""
        # Where the IR allows approximation or assumes away special values, only moderate input has a bounded answer.
        assumes = any(function.attributes.get(attribute) == "true" for attribute in _ASSUMPTIONS)
        may_round, verdicts = bool(_MAY_ROUND.search(body)), []
        for flavour in ("floats",) if may_round else ("small", "floats", "finite" if assumes else "mixed"):
            verdict, grounds = self._on_input(make_case(function, self.llc.kernel(name), body, flavour), may_round)
            verdicts.append((verdict, grounds and f"{flavour} input: {grounds}"))
        return _gravest(verdicts)

    def _observe(self, function, text, flavour, code):
        launch = shader_runs.make_launch(function, text, self.ir, self.wave_size, flavour)
        try:
            return shader_runs.observe(function, launch, code, "addrspace(3) global" in self.ir)
        except dagisel.DagiselError as error:
            return " ".join(error.message.split())

    def of_shader(self, function, text):
        verdicts = []
        for flavour in shader_runs.FLAVOURS:
            theirs = self._observe(function, text, flavour, self.llc)
            if isinstance(theirs, str):
                verdicts.append((SKIPPED, theirs))
                continue
            ours = self._observe(function, text, flavour, self.ours)
            if isinstance(ours, str):
                verdicts.append((DIFFERENT, f"{flavour} input: {ours}"))
            elif not ours and not theirs:
                verdicts.append((SKIPPED, "it leaves nothing"))
            else:
                verdict, grounds = _compare_effects(ours, theirs, bool(_MAY_ROUND.search(text)))
                verdicts.append((verdict, grounds and f"{flavour} input: {grounds}"))
        return _gravest(verdicts)


def compare_module(ir, chip, store):
    """(function's name, verdict, grounds) for each function that can be launched."""
    text, subjects = runnable(ir)
    comparison = _Comparison(text, chip, store)
    if not subjects or not comparison.can_run:
        return []
    verdicts = [(function.name, *comparison.of_function(function, name, body)) for function, name, body in subjects]
    return verdicts + list(comparison.findings())


def compare_shaders(ir, chip, store, wave_size=32):
    """The same for each shader, launched as one."""
    text, shaders = shader_runs.shader_module(ir)
    as_written = _Comparison(text, chip, store, wave_size)
    if not shaders or not as_written.can_run:
        return []
    defined = _Comparison(shader_runs.with_all_defined(text, shaders), chip, store, wave_size)
    verdicts = []
    for function, body in shaders:
        verdict = as_written.of_shader(function, body)
        if shader_runs.OPEN_VALUE.search(body) and defined.can_run:
            strict = defined.of_shader(function, body)
            if verdict[0] == DIFFERENT:
                verdict = strict if strict[0] == SKIPPED else (OPEN, verdict[1])
            verdict = _gravest([verdict, strict])
        verdicts.append((function.name, *verdict))
    return verdicts + list(as_written.findings())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("words", nargs="*", help="only files whose name contains one of these")
    parser.add_argument("-v", "--verbose", action="store_true")
    parser.add_argument("--group", help="only files of this group of the index")
    parser.add_argument("--every-chip", action="store_true")
    parser.add_argument("--shaders", type=int, choices=(32, 64), metavar="LANES", help="every shader, and nothing else")
    parser.add_argument("--start", type=int, default=0, metavar="N", help="skip the first N files")
    parser.add_argument("--timeout", type=int, default=600, metavar="SECONDS", help="for a file")
    parser.add_argument("--cache", type=Path, default=ROOT / "build/llc", metavar="FOLDER", help="keeps llc's code")
    args = parser.parse_intermixed_args()
    args.cache.mkdir(parents=True, exist_ok=True)
    with open(args.folder / "index.tsv") as index:
        rows = [row for row in csv.DictReader(index, delimiter="\t") if args.group in (None, row["group"])]
    rows = [row for row in rows if not args.words or any(word in row["file"] for word in args.words)]
    ways = {"functions": compare_module, "shaders": partial(compare_shaders, wave_size=args.shaders or 32)}
    totals = {unit: Counter() for unit in (*ways, "files")}
    for row in rows[args.start :]:
        ir, chips = (args.folder / row["file"]).read_text(errors="replace"), row["cpus"].split(",")
        chips = chips if args.every_chip else [chips[len(ir) % len(chips)]]
        units = ["shaders"] if args.shaders else ways if GRAPHICS.search(ir) else ["functions"]
        for chip, unit in product(chips, units):
            compared, problem = guarded(args.timeout, ways[unit], ir, chip, args.cache)
            if problem:
                totals["files"][problem[0]] += 1
                if args.verbose or problem[0] != "refusal":
                    print(f"{row['file']} {chip}: {': '.join(problem)}", flush=True)
            for name, verdict, grounds in compared or ():
                totals[unit][verdict] += 1
                if verdict in (LLC_FAULT, DIFFERENT, LLC_UNCLEAN, UNCLEAN) or grounds and args.verbose:
                    print(f"{row['file']} {chip} @{name}: {verdict}: {grounds}", flush=True)
    for unit, counts in totals.items():
        for what, count in counts.most_common():
            print(f"{count:6} {unit}: {what}")
    return int(any(counts[what] for counts in totals.values() for what in ("crash", "hang", DIFFERENT, UNCLEAN)))


if __name__ == "__main__":
    sys.exit(main())
