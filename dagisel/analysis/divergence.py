"""Which values differ between lanes, and where lanes wait for each other.

A wave runs the blocks in layout order. At a divergent branch some lanes go on and the rest are parked at their
target, to be turned on when the wave gets there. One sweep carries the set of blocks where lanes may be waiting, so
it finds all three kinds of divergence:

- data: an operand is divergent;
- control: a phi stands in a block where lanes wait, since they came by different edges;
- temporal: a value is used outside a loop that lanes leave in different iterations.

A uniform branch parks its lanes too if it would jump over a block where others wait.
"""

from typing import Final

from dagisel.analysis.memory import Pointers, is_launch_data, is_scalar_load
from dagisel.analysis.waiting import Waiting, adding, route, union
from dagisel.ir.intrinsics import intrinsic_of
from dagisel.ir.model import DIVERGENT, IN_VGPR, UNIFORM, Block, Function, Loop, Value
from dagisel.ir.types import F64, FLAT, FLOAT, PRIVATE
from dagisel.target.subtarget import Subtarget

_ALWAYS_DIVERGENT: Final = frozenset(("atomicrmw", "cmpxchg", "call"))
_FLOAT_ARITHMETIC: Final = frozenset(["fadd", "fsub", "fmul", "sitofp", "uitofp", "fpext", "fptrunc", "fdiv", "frem"])
_SPECIAL: Final = _ALWAYS_DIVERGENT | _FLOAT_ARITHMETIC | {"load", "intrinsic", "asm"}


def near_and_far(block: Block) -> tuple[Block, Block]:
    """The targets of a two-way branch in the order that they run."""
    first, second = block.succs
    return (first, second) if first.index < second.index else (second, first)


def divergent_loop_left(definition: Block, use: Block) -> Loop | None:
    """A loop around `definition` that lanes leave at different times on their way to `use`."""
    loop = definition.loop
    while loop is not None and not loop.first <= use.index <= loop.last:
        if loop.waiting:
            return loop
        loop = loop.parent
    return None


def level_in(value: Value, use: Block) -> int:
    block = value.block
    if block is not None and block.loop is not use.loop and divergent_loop_left(block, use):
        return DIVERGENT
    return value.level


def analyze_divergence(function: Function, subtarget: Subtarget, pointers: Pointers) -> None:
    analysis = _Analysis(function, subtarget, pointers)
    for argument in function.args:
        in_sgprs = function.is_kernel or "inreg" in argument.attributes[0].words
        argument.level = UNIFORM if in_sgprs else analysis.varying
    while analysis.sweep():
        pass


class _Analysis:
    def __init__(self, function: Function, subtarget: Subtarget, pointers: Pointers) -> None:
        self.function = function
        self.subtarget = subtarget
        self.pointers = pointers
        self.varying = IN_VGPR if subtarget.single_lane else DIVERGENT
        self.scalar_float = "salu_float" in subtarget.features
        self.changed = False

    def sweep(self) -> bool:
        """Says whether a back edge brought news, so that another sweep is due."""
        self.changed = False
        sets: list[Waiting] = [()] * len(self.function.blocks)
        for block in self.function.blocks:
            loop = block.loop
            if loop is not None and loop.header is block:
                sets[block.index] = union(sets[block.index], loop.waiting)
            block.waiting = sets[block.index]
            self._phis(block)
            for inst in block.insts:
                level = UNIFORM
                for arg in inst.args:
                    home = arg.block
                    level |= arg.level if home is None or home.loop is loop else level_in(arg, block)
                inst.level = self._special(inst, level) if inst.op in _SPECIAL else level
            self._route(block, sets)
            if loop is not None and loop.last == block.index:
                self.changed |= self._phis(loop.header)
        return self.changed

    def _phis(self, block: Block) -> bool:
        changed = False
        for phi in block.phis:
            level = phi.level | (self.varying if block.is_masked else UNIFORM)
            for position, arg in enumerate(phi.args):
                level |= level_in(arg, phi.targets[position])
            changed |= level != phi.level
            phi.level = level
        return changed

    def _special(self, inst: Value, level: int) -> int:
        op = inst.op
        if op == "load":
            if self.pointers.origin(inst.args[0])[0] in (FLAT, PRIVATE):
                return self.varying
            unchanging = inst in self.pointers.unchanging
            size = inst.type.store_size
            align = 4 if size <= inst.number < 4 and is_launch_data(inst.args[0], size) else inst.number
            scalar = is_scalar_load(self.subtarget, level != DIVERGENT, unchanging, size, align)
            return UNIFORM if scalar else level | IN_VGPR
        if op == "intrinsic":
            kind = intrinsic_of(inst).level
            if kind != "-":
                return UNIFORM if kind == "uniform" else self.varying if kind == "divergent" else level | IN_VGPR
            if inst.type.scalar.kind != FLOAT:
                return level
        elif op == "asm":
            return self.varying if asm_writes_vgprs(inst) else UNIFORM
        elif op in _ALWAYS_DIVERGENT:
            return self.varying
        return level if self.scalar_float and inst.type is not F64 and op != "fdiv" else level | IN_VGPR

    def _route(self, block: Block, sets: list[Waiting]) -> None:
        block.diverges = block.insts[-1].level == DIVERGENT and len(block.succs) == 2
        for target in route(sets, block.index, [successor.index for successor in block.succs], block.diverges):
            loop = block.loop
            while loop is not None and not loop.first <= target <= loop.last:
                self.changed |= target not in loop.waiting
                loop.waiting = adding(loop.waiting, target)
                loop = loop.parent


def asm_writes_vgprs(asm: Value) -> bool:
    return any(word.lstrip("=&{").startswith("v") and "vcc" not in word for word in asm.constraints if word[:1] == "=")
