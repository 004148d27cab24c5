"""Checks the IR's canonical form: the graph, dominators, loops, phis and definitions, and later its levels."""

from dagisel.ir.model import DIVERGENT, IN_VGPR, UNIFORM, Block, Function, Loop, Value
from dagisel.verify.fault import VerifyError

_TERMINATORS = ("br", "ret", "unreachable", "switch")
_LANE_BY_LANE = frozenset("add sub mul and or xor shl lshr ashr select zext sext trunc getelementptr br".split())


def verify_ir(function: Function) -> None:
    _check_graph(function)
    dominators = _check_dominators(function)
    _check_loops(function, dominators)
    _check_values(function, dominators)


def _check_graph(function: Function) -> None:
    blocks = function.blocks
    preds: dict[Block, list[Block]] = {block: [] for block in blocks}
    for index, block in enumerate(blocks):
        if block.index != index:
            raise VerifyError(f"{block} is numbered {block.index} but stands at {index}")
        if not block.insts or block.insts[-1].op not in ("br", "ret"):
            raise VerifyError(f"{block} does not end with br or ret")
        if any(inst.op in _TERMINATORS or inst.op == "phi" for inst in block.insts[:-1]):
            raise VerifyError(f"{block} has a terminator or a phi among its instructions")
        last = block.insts[-1]
        if last.op == "ret" and block is not blocks[-1]:
            raise VerifyError(f"{block} returns but is not the last block")
        if last.op == "br" and not len(last.targets) == len(set(last.targets)) == len(last.args) + 1 <= 2:
            raise VerifyError(f"{block} does not branch to one target, or on a condition to two distinct ones")
        for target in last.targets:
            if target not in preds:
                raise VerifyError(f"{block} branches to {target}, which is not in the function")
            preds[target].append(block)
    for block in blocks:
        if len(block.preds) != len(preds[block]) or set(block.preds) != set(preds[block]):
            raise VerifyError(f"{block} lists the predecessors {block.preds}, but has {preds[block]}")
        if block.index and not any(pred.index < block.index for pred in block.preds):
            raise VerifyError(f"no earlier block leads to {block}")


def _check_dominators(function: Function) -> list[int]:
    """Returns each block's dominators, a bit each. Back edges add none, if `_check_loops` then passes."""
    dominators = [1]
    for block in function.blocks[1:]:
        common = -1
        for pred in block.preds:
            common &= dominators[pred.index] if pred.index < block.index else -1
        nearest = function.blocks[common.bit_length() - 1]
        if block.idom is not nearest or not nearest.dominates(block) or block.dominates(nearest):
            raise VerifyError(f"the nearest dominator of {block} is {nearest}, which is not what it records")
        dominators.append(common | 1 << block.index)
    return dominators


def _check_loops(function: Function, dominators: list[int]) -> None:
    loops = {loop.header: loop for loop in function.loops}
    around: list[Loop] = []
    for block in function.blocks:
        latches = [pred for pred in block.preds if pred.index >= block.index]
        if bool(latches) != (block in loops):
            raise VerifyError(f"{block} has back edges from {latches}, which the list of loops contradicts")
        if latches:
            loop, before = loops[block], function.blocks[block.index - 1]
            if len(latches) > 1 or (loop.first, loop.last) != (block.index, latches[0].index):
                raise VerifyError(f"the loop at {block} does not run from its header to one latch")
            if len(block.preds) != 2 or before.succs != [block]:
                raise VerifyError(f"the loop at {block} has no preheader just before it")
            if loop.parent is not (around[-1] if around else None) or around and loop.last >= around[-1].last:
                raise VerifyError(f"the loop at {block} is not nested in its parent")
            around.append(loop)
        if block.loop is not (around[-1] if around else None):
            raise VerifyError(f"{block} is not in the loop that it records")
        if around and not dominators[block.index] >> around[-1].first & 1:
            raise VerifyError(f"{block} can be reached without passing the header of its loop")
        if around and around[-1].last == block.index:
            around.pop()


def _check_values(function: Function, dominators: list[int]) -> None:
    homes = {value: block for block in function.blocks for value in block.phis + block.insts}
    seen: set[Value] = set()

    def check(user: Value, value: Value, where: Block, is_at_end: bool) -> None:
        home = homes.get(value)
        if home is None and value.block is not None:
            raise VerifyError(f"{user} uses {value}, which is no longer in the function")
        if home is not None and not (dominators[where.index] >> home.index & 1 and (is_at_end or value in seen)):
            raise VerifyError(f"{user} in {where} uses {value}, whose definition does not dominate it")

    for block in function.blocks:
        for phi in block.phis:
            if not len(phi.args) == len(phi.targets) == len(block.preds) or set(phi.targets) != set(block.preds):
                raise VerifyError(f"the phi {phi} in {block} does not have one value for each predecessor")
            for value, pred in zip(phi.args, phi.targets, strict=True):
                if value.type.plain is not phi.type.plain:
                    raise VerifyError(f"the phi {phi} of type {phi.type} takes {value} of type {value.type}")
                check(phi, value, pred, True)
        seen.update(block.phis)
        for inst in block.insts:
            for value in inst.args:
                check(inst, value, block, False)
            seen.add(inst)
    for value, block in homes.items():
        if value.block is not block:
            raise VerifyError(f"{value} stands in {block} but records {value.block}")


def verify_levels(function: Function, single_lane: bool) -> None:
    """Divergence reaches every user, every branch on it, and the phis where lanes meet."""
    for block in function.blocks:
        for value in block.phis + block.insts:
            if value.level not in (UNIFORM, IN_VGPR, DIVERGENT):
                raise VerifyError(f"{value} has no level")
            inherits = value.op == "phi" or value.op in _LANE_BY_LANE
            if inherits and any(arg.level & ~value.level for arg in value.args):
                raise VerifyError(f"{value} in {block} is more uniform than an operand")
        if block.diverges != (len(block.succs) == 2 and block.insts[-1].level == DIVERGENT):
            raise VerifyError(f"the branch of {block} and its condition disagree on whether lanes part there")
        if block.diverges and not max(block.succs, key=lambda target: target.index).is_masked:
            raise VerifyError(f"lanes part at {block}, but none wait at its later target")
        if block.is_masked and not single_lane and any(phi.level != DIVERGENT for phi in block.phis):
            raise VerifyError(f"lanes meet at {block}, but it has a uniform phi")
