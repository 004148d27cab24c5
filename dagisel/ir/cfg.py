"""Facts about a control-flow graph: predecessors, dominators, loops, and the order in which blocks are laid out."""

from dagisel.ir.model import Block, Function, Loop


def order_blocks(function: Function) -> None:
    """Puts the reachable blocks in reverse postorder, drops the rest, and sets `preds`, `index` and `idom`.

    No block may have more than a few successors.
    """
    for position, block in enumerate(function.blocks):
        block.index = position
        block.preds = []
        block.idom = None
    seen = [True] + [False] * (len(function.blocks) - 1)
    finished: list[Block] = []
    stack = [function.blocks[0]]
    while stack:
        latest = -1
        for successor in stack[-1].insts[-1].targets:
            if successor.index > latest and not seen[successor.index]:
                latest = successor.index
        if latest < 0:
            finished.append(stack.pop())
        else:
            seen[latest] = True
            stack.append(function.blocks[latest])
    finished.reverse()
    if len(finished) < len(function.blocks):
        reached = set(finished)
        for block in finished:
            for phi in block.phis:
                phi.args = [arg for arg, pred in zip(phi.args, phi.targets, strict=True) if pred in reached]
                phi.targets = [pred for pred in phi.targets if pred in reached]
    function.blocks = finished
    for position, block in enumerate(finished):
        block.index = position
        for successor in block.succs:
            successor.preds.append(block)
    _find_dominators(finished)


def _index(block: Block) -> int:
    return block.index


def _find_dominators(blocks: list[Block]) -> None:
    """Cooper, Harvey and Kennedy, "A Simple, Fast Dominance Algorithm"."""
    idoms = [0] + [-1] * (len(blocks) - 1)
    preds = [[pred.index for pred in reversed(block.preds)] for block in blocks]
    has_cycle = any(own[0] >= index for index, own in enumerate(preds) if index)
    changed = True
    while changed:
        changed = False
        for index in range(1, len(blocks)):
            common = -1
            for other in preds[index]:  # latest first, so that a long chain of exits is climbed once
                if idoms[other] < 0:
                    continue
                while common >= 0 and other != common:
                    if other > common:
                        other = idoms[other]
                    else:
                        common = idoms[common]
                common = other
            if idoms[index] != common:
                idoms[index] = common
                changed = has_cycle
    sizes = [1] * len(blocks)
    for position in range(len(blocks) - 1, 0, -1):
        sizes[idoms[position]] += sizes[position]
    next_number = [1] * len(blocks)
    blocks[0].dom_enter, blocks[0].dom_leave = 0, len(blocks) - 1
    for block in blocks[1:]:
        parent = idoms[block.index]
        block.idom = blocks[parent]
        block.dom_enter = next_number[parent]
        block.dom_leave = block.dom_enter + sizes[block.index] - 1
        next_number[parent] = block.dom_leave + 1
        next_number[block.index] = block.dom_enter + 1


def dominance_frontiers(function: Function) -> dict[Block, list[Block]]:
    """For each block, the joins where paths through it first meet paths that avoid it."""
    frontiers: dict[Block, list[Block]] = {}
    for join in function.blocks:
        for pred in join.preds:
            block: Block | None = pred
            while block is not None and block is not join.idom:
                frontier = frontiers.setdefault(block, [])
                if frontier and frontier[-1] is join:
                    break
                frontier.append(join)
                block = block.idom
    return frontiers


def is_reducible(function: Function) -> bool:
    return all(block.dominates(pred) for block in function.blocks for pred in block.preds if pred.index >= block.index)


def find_loops(function: Function) -> None:
    """Sets each block's innermost loop. The graph is reducible and in reverse postorder."""
    loops = []
    for block in function.blocks:
        block.loop = None
    for header in reversed(function.blocks):
        pending = [pred for pred in header.preds if pred.index >= header.index]
        if not pending:
            continue
        header.loop = loop = Loop(header)
        loops.append(loop)
        while pending:
            block = pending.pop()
            inner = block.loop
            if inner is None:
                block.loop = loop
                pending += block.preds
                continue
            while inner.parent is not None:
                inner = inner.parent
            if inner is not loop:
                inner.parent = loop
                pending += inner.header.preds
    function.loops = loops[::-1]
    for loop in function.loops:
        loop.depth = loop.parent.depth + 1 if loop.parent else 1


def lay_out(function: Function) -> None:
    """Orders the blocks so that only back edges go up, each loop is contiguous and the return comes last.

    The order is a walk of the dominator tree in which a loop's exits hang from its preheader.
    """
    children: list[list[Block]] = [[] for _ in function.blocks]
    last: list[Block] = []
    for block in function.blocks[1:]:
        parent = block.idom
        while parent is not None and parent.loop is not None and not _encloses(parent.loop, block.loop):
            parent = parent.loop.header.idom
        assert parent is not None
        (children[parent.index] if block.succs else last).append(block)
    layout = []
    stack = [function.blocks[0]]
    while stack:
        layout.append(stack.pop())
        stack += reversed(children[layout[-1].index])
    function.blocks = layout + last
    for position, block in enumerate(function.blocks):
        block.index = position
    for loop in function.loops:
        loop.first = loop.header.index
        loop.last = max(pred.index for pred in loop.header.preds)


def _encloses(outer: Loop, inner: Loop | None) -> bool:
    while inner is not None and inner.depth > outer.depth:
        inner = inner.parent
    return inner is outer


def cycles_among(blocks: list[Block]) -> list[list[Block]]:
    """The strongly connected components of more than one block. `blocks` is in reverse postorder (Kosaraju)."""
    remaining = set(blocks)
    components = []
    for root in _reverse_postorder_within(blocks):
        if root not in remaining:
            continue
        remaining.remove(root)
        component = [root]
        for block in component:
            for pred in block.preds:
                if pred in remaining:
                    remaining.remove(pred)
                    component.append(pred)
        if len(component) > 1:
            components.append(sorted(component, key=_index))
    return components


def _reverse_postorder_within(blocks: list[Block]) -> list[Block]:
    unseen = set(blocks)
    finished = []
    stack: list[tuple[Block | None, list[Block]]] = [(None, blocks[::-1])]
    while stack:
        block, unvisited = stack[-1]
        if not unvisited:
            stack.pop()
            if block is not None:
                finished.append(block)
        elif (successor := unvisited.pop()) in unseen:
            unseen.remove(successor)
            stack.append((successor, list(successor.succs)))
    return finished[::-1]
