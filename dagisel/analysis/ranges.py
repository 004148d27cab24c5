"""What is known of the bits of loop counters, which no single block's DAG can see."""

from typing import Final

from dagisel.ir.model import NSW, Block, Function, Value
from dagisel.ir.types import INTEGER

# The comparison that holds when another does not.
_INVERSES: Final = {"eq": "ne", "uge": "ult", "ugt": "ule", "sge": "slt", "sgt": "sle"}


def counter_step(phi: Value) -> tuple[Value, Value] | None:
    """The first value and the `add` of a phi that a loop steps by a constant."""
    header = phi.block
    if header is None or header.loop is None or header.loop.header is not header or phi.type.kind != INTEGER:
        return None
    first, following = phi.args if phi.targets[0].index < header.index else phi.args[::-1]
    is_step = following.op == "add" and following.args[0] is phi and following.args[1].op == "const"
    return (first, following) if is_step else None


def counter_bits(phi: Value, function: Function, first_bits: int) -> int:
    """The bits that a phi may have set, given those of its first value."""
    found = counter_step(phi)
    if found is None or phi.block is None or phi.block.loop is None:
        return -1
    first, following = found
    step = following.args[1].number
    positive = phi.type.mask >> 1
    either = first_bits | step
    bits = -(either & -either)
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
