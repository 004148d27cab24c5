"""What the passes that copy a loop share: counted loops of one block, and the values that leave them."""

from typing import Final, NamedTuple

from dagisel.analysis.ranges import counter_step
from dagisel.ir.edit import append, copy_of, funnel, new_phi
from dagisel.ir.model import Block, Function, Loop, Value
from dagisel.ir.types import I32, I64, signed

_TO_STAY: Final = {("ne", True): "ne", ("eq", False): "ne", ("slt", True): "slt", ("sge", False): "slt",
                   ("ult", True): "ult", ("uge", False): "ult"}  # fmt: skip
_MIRRORED: Final = {"eq": "eq", "ne": "ne", "sgt": "slt", "ugt": "ult", "sle": "sge", "ule": "uge"}
_LARGEST_STEP: Final = 1 << 20


class Counted(NamedTuple):
    """The loop goes on while `counter`, or `following`, is `op` to `limit`. Only `ne` may count down."""

    preheader: Block
    block: Block
    counter: Value
    first: Value
    following: Value
    step: int
    op: str
    limit: Value


def counted(function: Function, loop: Loop) -> Counted | None:
    block = loop.header
    branch = block.insts[-1]
    if loop.first != loop.last or not branch.args or len(branch.args[0].args) != 2:
        return None
    op, (tested, limit) = branch.args[0].op, branch.args[0].args
    if limit.block is block:
        op, tested, limit = _MIRRORED.get(op, ""), limit, tested
    op = _TO_STAY.get((op, branch.targets[0] is block), "")
    counter = tested.args[0] if tested.op == "add" else tested
    found = counter_step(counter) if counter.op == "phi" and counter.block is block else None
    if not op or found is None or limit.block is block or counter.type not in (I32, I64):
        return None
    step = signed(found[1].args[1].number, counter.type.bits)
    if tested not in (counter, found[1]) or not 0 < (abs(step) if op == "ne" else step) < _LARGEST_STEP:
        return None
    return Counted(function.blocks[loop.first - 1], block, counter, *found, step, op, limit)


def incoming(phi: Value, source: Block) -> Value:
    return phi.args[phi.targets.index(source)]


def copy_trip(block: Block, target: Block, current: dict[Value, Value]) -> None:
    """Appends all but the branch. `current` has each value's latest copy, and starts with those of the phis."""
    for inst in block.insts[:-1]:
        current[inst] = append(target, copy_of(inst, [current.get(arg, arg) for arg in inst.args]))


class Exits:
    """Joins the way out of each loop with that of its copy."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self._joins: dict[Block | None, tuple[Block, Block, dict[Value, Value]]] = {}
        self._phis: dict[Value, Value] = {}

    def join(self, block: Block, other: Block, copies: dict[Value, Value]) -> Block:
        """The block that `other` must branch to, where the loop's values are `copies`."""
        join = funnel(self.function, block.succs[block.succs[0] is block], [block], ".join")
        self._joins[block] = join, other, copies
        return join

    def finish(self) -> bool:
        """Gives the code after each loop the values of whichever ran. Says whether any was copied."""
        joins = {join for join, _, _ in self._joins.values()}
        for block in self.function.blocks if joins else ():
            for value in () if block in joins else block.phis + block.insts:
                if any(arg.block in self._joins for arg in value.args):
                    value.args = [arg if arg.block is block else self._after(arg) for arg in value.args]
        return bool(joins)

    def _after(self, value: Value) -> Value:
        if value.block is None or value.block not in self._joins:
            return value
        if value not in self._phis:
            join, other, copies = self._joins[value.block]
            self._phis[value] = new_phi(join, value.type, [value, self._after(copies[value])], [value.block, other])
            self._phis[value].ordinal = value.ordinal
        return self._phis[value]
