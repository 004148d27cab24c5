"""Compares one function in two files of code, whoever compiled them, by instructions, registers and loops."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import zip_longest
from typing import Final

from dagisel.check.checker import find_routines
from dagisel.check.routine import Routine
from dagisel.check.step import SGPRS, Step
from dagisel.errors import DagiselError
from dagisel.isa.inst import VGPR
from dagisel.isa.table import CONTROL, LDS, SALU, SMEM, VALU, VMEM, WAIT
from dagisel.loader.code_object import CodeObject

_UNITS: Final = {VALU: "VALU", SALU: "SALU", SMEM: "SMEM", LDS: "LDS", VMEM: "VMEM", CONTROL: "control"}
_MODIFIER: Final = re.compile(r"(?<= )(?:glc|slc|dlc|tfe|offen|idxen|clamp|(?:th|scope|mul|div):\w+)")


def _routine(code: CodeObject, name: str) -> Routine:
    for routine in find_routines(code).values():
        if routine.name == name:
            return routine
    raise DagiselError(f"the code of {name} is not in the symbol table", code.file)


def _kinds(routine: Routine) -> Counter[str]:
    """Each instruction by its mnemonic and its modifiers. A half of a dual one counts as the plain one."""
    texts = [half for step in routine.steps for half in step.text().replace("v_dual_", "v_").split(" :: ")]
    return Counter(" ".join([re.sub(r"_e(32|64)", "", text.split()[0]), *_MODIFIER.findall(text)]) for text in texts)


def _loops(steps: list[Step]) -> Iterator[tuple[int, list[Step]]]:
    """Each with its depth. They are found as cycles, since a compiler may scatter a loop's blocks."""
    import networkx

    graph = networkx.DiGraph([(step, following) for step in steps for following in step.successors])

    def within(part: "networkx.DiGraph[Step]", depth: int) -> Iterator[tuple[int, list[Step]]]:
        cycles = [cycle for cycle in networkx.strongly_connected_components(part) if len(cycle) > 1]
        for loop in sorted((sorted(cycle, key=_address) for cycle in cycles), key=lambda loop: loop[0].address):
            yield depth, loop
            inner = networkx.DiGraph(part.subgraph(loop))
            entries = [step for step in loop if any(pred not in inner for pred in graph.predecessors(step))]
            inner.remove_edges_from(list(inner.in_edges(entries or loop[:1])))
            yield from within(inner, depth + 1)

    return within(graph, 1)


def _address(step: Step) -> int:
    return step.address


def _figures(routine: Routine) -> dict[str, object]:
    steps, kernel = routine.steps, routine.kernel
    units = Counter(step.op.unit for step in steps)
    used = 0
    for step in steps:
        used |= step.reads | step.writes
    figures: dict[str, object] = {"chip": f"{routine.image.file.chip.name}, wave{routine.wave_size}"}
    figures |= {"instructions": len(steps), **{f"  {name}": units[unit] for unit, name in _UNITS.items()}}
    figures["dual issue"] = sum(len(step.halves) > 1 for step in steps)
    figures["waits"] = sum(step.op.effects & WAIT != 0 for step in steps)
    figures["bytes"] = sum(step.size for step in steps)
    figures |= {"VGPRs": (used >> VGPR).bit_length(), "SGPRs": (used & SGPRS).bit_length()}
    if kernel is not None:
        descriptor = kernel.descriptor
        figures["waves, by VGPRs"] = routine.image.file.chip.waves_for_vgprs(descriptor.vgprs, descriptor.wave_size)
        figures |= {"LDS bytes": descriptor.lds_bytes, "scratch bytes": descriptor.scratch_bytes}
    return figures


def _loop_figures(routine: Routine) -> list[str]:
    return [
        f"{len(loop)} ({sum(step.op.unit == VALU for step in loop)} VALU), depth {depth}"
        for depth, loop in _loops(routine.steps)
    ]


def compare_code(files: tuple[CodeObject, CodeObject], labels: tuple[str, str], function: str) -> list[str]:
    one, other = (_routine(code, function) for code in files)
    if [step.text() for step in one.steps] == [step.text() for step in other.steps]:
        return ["The final code is the same."]
    first, second = _figures(one), _figures(other)
    rows: list[tuple[object, ...]] = [("The final code", *labels)]
    rows += [(f"  {name}", first.get(name, "-"), second.get(name, "-")) for name in first | second]
    loops = zip_longest(_loop_figures(one), _loop_figures(other), fillvalue="-")
    rows += [(f"  loop {number}, instructions", *sizes) for number, sizes in enumerate(loops, 1)]
    ours, theirs = _kinds(one), _kinds(other)
    kinds = sorted((ours - theirs) + (theirs - ours), key=lambda kind: (-abs(ours[kind] - theirs[kind]), kind))
    rows += [("Counts that differ", "", ""), *((f"  {kind}", ours[kind], theirs[kind]) for kind in kinds)] * bool(kinds)
    widths = [max(len(str(row[column])) for row in rows) for column in range(3)]
    lines = [f"{name!s:<{widths[0]}}  {a!s:>{widths[1]}}  {b!s:>{widths[2]}}".rstrip() for name, a, b in rows]
    return lines + ["They have the same instructions, but other operands or another order."] * (not kinds)
