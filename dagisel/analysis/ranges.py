"""What is known of the bits of loop counters, which no single block's DAG can see, and of indices."""

from typing import Final

from dagisel.ir.model import NSW, Block, Function, Value
from dagisel.ir.types import INTEGER, POINTER
from dagisel.target.subtarget import Subtarget

# The comparison that holds when another does not.
_INVERSES: Final = {"eq": "ne", "uge": "ult", "ugt": "ule", "sge": "slt", "sgt": "sle"}
_DEEPEST_SEARCH: Final = 12


def counter_step(phi: Value) -> tuple[Value, Value] | None:
    """The first value and the next of a phi that a loop steps by a constant."""
    header = phi.block
    if (
        header is None
        or header.loop is None
        or header.loop.header is not header
        or phi.type.kind not in (INTEGER, POINTER)
    ):
        return None
    first, following = phi.args if phi.targets[0].index < header.index else phi.args[::-1]
    is_sum = following.op == "add" and following.args[1].op == "const"
    is_step = is_sum or following.op == "getelementptr" and len(following.args) == 1
    return (first, following) if is_step and following.args[0] is phi else None


def counter_bits(phi: Value, function: Function, first_bits: int) -> int:
    """The bits that a phi may have set, given those of its first value."""
    found = counter_step(phi)
    if found is None or phi.block is None or phi.block.loop is None:
        return -1
    first, following = found
    step = following.args[1].number if following.op == "add" else following.number
    positive = phi.type.mask >> 1
    either = first_bits | step
    bits = -(either & -either)
    if following.op != "add":
        return bits
    if not 0 < step <= positive >> 1 or first_bits > positive >> 1:
        return bits & positive if following.flags & NSW and step <= positive and first_bits <= positive else bits
    loop = phi.block.loop
    for block in (loop.header, function.blocks[loop.last]):  # every iteration passes both
        op, tested, limit = _condition_to_stay(block)
        if tested is not phi and tested is not following or limit > positive >> 1:
            continue
        start = first.number + (step if tested is following else 0)
        is_reached = op == "ne" and first.op == "const" and limit >= start and (limit - start) % step == 0
        if is_reached or op in ("ult", "slt", "ule", "sle"):
            largest = max(first_bits, limit + (step if tested is phi and op != "ne" else 0) - (op[1:] == "lt"))
            return bits & (1 << largest.bit_length()) - 1
    return bits & positive if following.flags & NSW else bits


def _condition_to_stay(block: Block) -> tuple[str, Value | None, int]:
    """How a value must compare with a constant for the block's branch to stay in its loop."""
    branch, loop = block.insts[-1], block.loop
    if not branch.args or loop is None or len(branch.args[0].args) != 2 or branch.args[0].args[1].op != "const":
        return "", None, 0
    test = branch.args[0]
    stays = [loop.contains(target) for target in branch.targets]
    op = test.op if stays == [True, False] else _INVERSES.get(test.op, "") if stays == [False, True] else ""
    return op, test.args[0], test.args[1].number


class KnownBits:
    """The bits that an integer of the IR may have set, unless it is poison, for the passes that come before the DAG."""

    def __init__(self, function: Function, subtarget: Subtarget) -> None:
        self.function = function
        self.subtarget = subtarget
        self._found: dict[Value, int] = {}
        self._depth = 0

    def of(self, value: Value) -> int:
        if value.op == "const":
            return value.number
        if value not in self._found:
            if self._depth == _DEEPEST_SEARCH or value.type.kind != INTEGER:
                return value.type.mask
            self._depth += 1
            self._found[value] = self._computed(value) & value.type.mask
            self._depth -= 1
        return self._found[value]

    def is_nonnegative(self, value: Value) -> bool:
        return self.of(value) >> value.type.bits - 1 == 0

    def largest_result(self, value: Value) -> int:
        """Of an `add`, a `mul` or a `shl`, if it did not wrap."""
        left, right = self.of(value.args[0]), self.of(value.args[1])
        if value.op == "shl":
            return left << min(right, value.type.bits)
        return left + right if value.op == "add" else left * right

    def _computed(self, value: Value) -> int:
        op, args = value.op, value.args
        if op in ("zext", "trunc") or op == "sext" and self.is_nonnegative(args[0]):
            return self.of(args[0])
        if op == "and":
            return self.of(args[0]) & self.of(args[1])
        if op in ("or", "xor", "select"):
            return self.of(args[-2]) | self.of(args[-1])
        if op == "lshr" and args[1].op == "const":
            return self.of(args[0]) >> min(args[1].number, value.type.bits)
        if op == "udiv" or op == "urem":
            return up_to(self.of(args[op == "urem"]))
        if op in ("add", "mul", "shl"):
            left, right = self.of(args[0]), self.of(args[1])
            if op == "shl" and args[1].op == "const":
                return self.largest_result(value)
            if op == "add":
                return sum_bits(left, right)
            lowest = left * right if op == "mul" else left
            return up_to(self.largest_result(value)) & -(lowest & -lowest)
        if op == "phi" and (counter := counter_step(value)):
            return counter_bits(value, self.function, self.of(counter[0]))
        if op == "intrinsic" and value.text.startswith("amdgcn.workitem.id."):
            return up_to(self.subtarget.id_limits["xyz".index(value.text[-1])] - 1)
        if op == "intrinsic" and value.text.startswith("amdgcn.mbcnt."):
            return up_to(self.of(args[1]) + 32)
        return -1


def up_to(bound: int) -> int:
    """The bits that numbers from 0 to `bound` use."""
    return (1 << bound.bit_length()) - 1


def sum_bits(left: int, right: int) -> int:
    """The bits that a sum may have set, from those of its terms. Below the first that they share, nothing carries."""
    shared = left & right
    carried = -(shared & -shared)
    return left | right | (carried if left < 0 or right < 0 else carried & up_to(left + right))
