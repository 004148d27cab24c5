"""A function's lines in the assembly that `dagisel compile` prints, each with its instruction."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from dagisel.dag.text import printable
from dagisel.emit.assembly import quote_name
from dagisel.isa.inst import Inst, Label
from dagisel.mir.flow import falls_through
from dagisel.mir.model import MachineFunction, MachineInst


class Line(NamedTuple):
    number: int
    text: str
    inst: MachineInst | None


def function_lines(assembly: list[str], name: str) -> range:
    """From its label to its last instruction, counted from 1."""
    first = assembly.index(f"{quote_name(name)}:")
    last = next(at for at in range(first, len(assembly)) if assembly[at].startswith(".Lfunc_end"))
    return range(first + 1, last + 1)


class Listing:
    def __init__(self, assembly: list[str], machine: MachineFunction) -> None:
        self.machine = machine
        numbers = function_lines(assembly, machine.symbol.name)
        with_code = [number for number in numbers if re.match(r"\t[a-z]", assembly[number - 1])]
        insts = dict(zip(with_code, machine.instructions(), strict=True))
        self.lines = [Line(number, assembly[number - 1], insts.get(number)) for number in numbers]
        self.numbers: dict[Inst, int] = {}
        self.texts: dict[Inst, str] = {}  # of each half of a dual instruction by itself
        for number, inst in insts.items():
            texts = re.sub(r" +; .*", "", assembly[number - 1].strip()).split(" :: ")
            for half, text in zip((inst, inst.partner), texts):
                assert half is not None
                self.numbers[half], self.texts[half] = number, printable(text)
        self._places = {inst: (label, at) for label in machine.labels for at, inst in enumerate(label.insts)}
        self._order = machine.instructions()
        self._positions: dict[Inst, int] = {inst: at for at, inst in enumerate(self._order)}

    def cite(self, inst: Inst) -> str:
        return f"`{self.texts[inst]}` (assembly line {self.numbers[inst]})"

    def following(self, inst: Inst, count: int) -> list[MachineInst]:
        return self._order[self._positions[inst] + 1 : self._positions[inst] + 1 + count]

    def preceding(self, inst: Inst) -> Iterator[MachineInst]:
        return (self._order[at] for at in range(self._positions[inst] - 1, -1, -1))

    @cached_property
    def _preds(self) -> dict[Label, list[Label]]:
        labels = self.machine.labels
        preds: dict[Label, list[Label]] = {label: [] for label in labels}
        for at, label in enumerate(labels):
            targets = [inst.target for inst in label.insts[-2:] if inst.target is not None]
            for target in targets + (labels[at + 1 : at + 2] if falls_through(label) else []):
                preds[target].append(label)
        return preds

    def writers(self, inst: Inst, registers: int) -> list[MachineInst]:
        """The last to write each of these registers, on every path to an instruction."""
        found = set()
        searched: dict[Label, int] = {}
        pending = [(*self._places[inst], registers)]
        while pending:
            label, at, wanted = pending.pop()
            while at and wanted:
                at -= 1
                earlier = label.insts[at]
                if isinstance(earlier, MachineInst) and earlier.writes & wanted:
                    found.add(earlier)
                    wanted &= ~earlier.writes
            for pred in self._preds[label]:
                if fresh := wanted & ~searched.get(pred, 0):
                    searched[pred] = searched.get(pred, 0) | fresh
                    pending.append((pred, len(pred.insts), fresh))
        return sorted(found, key=self.numbers.__getitem__)
