"""Brings any control-flow graph into the one shape that the later stages know.

Afterwards every branch has one or two distinct targets, every cycle is a loop with a preheader and one latch, at
most one block returns, no phi is trivial, and the blocks are in their final order.
"""

from typing import Final

from dagisel.ir import cfg
from dagisel.ir.edit import append, constant, derived, funnel, jump, new_block, new_phi, rename_pred, replace_uses
from dagisel.ir.edit import retarget as retarget_edge
from dagisel.ir.model import Block, Function, Value
from dagisel.ir.types import I1, I32, VOID

_LONGEST_CASE_CHAIN: Final = 4  # halving costs a compare and a branch itself, so it saves little on fewer cases


def canonicalize(function: Function) -> None:
    blocks = function.blocks
    if len(blocks) == 1 and blocks[0].insts[-1].op == "ret":
        blocks[0].index = 0
        return
    for block in list(blocks):
        _simplify_terminator(function, block)
    _merge_returns(function)
    cfg.order_blocks(function)
    while not cfg.is_reducible(function):
        _give_cycles_one_entry(function)
        cfg.order_blocks(function)
    remove_trivial_phis(function)
    if _join_straight_lines(function):
        cfg.order_blocks(function)
    cfg.find_loops(function)
    if _shape_loops(function):
        cfg.order_blocks(function)
        cfg.find_loops(function)
    cfg.lay_out(function)


def _simplify_terminator(function: Function, block: Block) -> None:
    branch = block.insts[-1]
    if branch.op == "switch":
        _lower_switch(function, block)
    elif branch.op == "br" and branch.args:
        first, second = branch.targets
        if first is second or branch.args[0].op in ("const", "undef"):
            kept, dropped = (first, second) if branch.args[0].number else (second, first)
            branch.args, branch.targets = [], [kept]
            for phi in dropped.phis:
                position = phi.targets.index(block)
                del phi.args[position], phi.targets[position]


def _lower_switch(function: Function, block: Block) -> None:
    """A search tree of comparisons, with neighbouring cases of one target tested as a range."""
    switch = block.insts.pop()
    selector, default = switch.args[0], switch.targets[0]
    ranges: list[tuple[int, int, Block]] = []
    for number, target in sorted(zip(switch.numbers, switch.targets[1:], strict=True), key=lambda case: case[0]):
        if ranges and ranges[-1][1:] == (number - 1, target):
            ranges[-1] = (ranges[-1][0], number, target)
        elif target is not default:
            ranges.append((number, number, target))
    sources: dict[Block, list[Block]] = {target: [] for target in switch.targets}

    def compute(where: Block, op: str, value: Value, number: int) -> Value:
        type = value.type if op == "sub" else I1
        return append(where, derived(switch, op, type, [value, constant(value.type, number)]))

    def branch(where: Block, targets: list[Block], condition: Value | None) -> None:
        jump(where, targets, condition).ordinal = switch.ordinal
        for target in targets:
            sources.get(target, []).append(where)

    pending = [(block, ranges)]
    while pending:
        where, cases = pending.pop()
        if not cases:
            branch(where, [default], None)
        elif len(cases) > _LONGEST_CASE_CHAIN:
            middle = len(cases) // 2
            halves = [new_block(function, f"{block.name}.case{len(function.blocks)}") for _ in range(2)]
            branch(where, halves, compute(where, "ult", selector, cases[middle][0]))
            pending += [(halves[1], cases[middle:]), (halves[0], cases[:middle])]
        else:
            low, high, target = cases[0]
            otherwise = default
            if len(cases) > 1:
                otherwise = new_block(function, f"{block.name}.case{len(function.blocks)}")
                pending.append((otherwise, cases[1:]))
            tested = selector if low == high else compute(where, "sub", selector, low)
            branch(
                where,
                [target, otherwise],
                compute(where, *(("eq", tested, low) if low == high else ("ule", tested, high - low))),
            )
    for target, preds in sources.items():
        for phi in target.phis:
            incoming = dict(zip(phi.targets, phi.args, strict=True))
            incoming.update(dict.fromkeys(preds, incoming.pop(block)))
            phi.targets, phi.args = list(incoming), list(incoming.values())


def _merge_returns(function: Function) -> None:
    """Lanes that reach `unreachable` return too, so that the others go on."""
    ends = [block for block in function.blocks if not block.succs]
    if len(ends) == 1 and ends[0].insts[-1].op == "ret" or not ends:
        return
    last = new_block(function, "%return")
    terminators = [block.insts.pop() for block in ends]
    results = []
    if function.result is not VOID:
        nothing = Value("undef", function.result)
        results = [new_phi(last, function.result, [(end.args or [nothing])[0] for end in terminators], ends)]
    append(last, derived(terminators[-1], "ret", VOID, results))
    for block, terminator in zip(ends, terminators, strict=True):
        jump(block, [last]).ordinal = terminator.ordinal


def _give_cycles_one_entry(function: Function) -> None:
    """Mends each such cycle that lies in no other, since none of those changes the edges into another."""
    pending = [function.blocks]
    while pending:
        for cycle in cfg.cycles_among(pending.pop()):
            inside = set(cycle)
            entries = [block for block in cycle if not inside.issuperset(block.preds)]
            if len(entries) == 1:
                pending.append([block for block in cycle if block is not entries[0]])
            else:
                _dispatch(function, entries)


def _dispatch(function: Function, entries: list[Block]) -> None:
    """Sends every edge into `entries` through a new header, which branches on the number of the one that was meant."""
    header = new_block(function, entries[0].name + ".dispatch")
    gates = [funnel(function, entry, [pred], f".from{pred.index}") for entry in entries for pred in entry.preds]
    meant = [gate.succs[0] for gate in gates]
    for gate, entry in zip(gates, meant, strict=True):
        retarget_edge(gate, entry, header)
    for entry in entries:
        for phi in entry.phis:
            incoming = dict(zip(phi.targets, phi.args, strict=True))
            args = [incoming.get(gate) or Value("undef", phi.type) for gate in gates]
            phi.args, phi.targets = [new_phi(header, phi.type, args, gates)], [header]
    numbers = {entry: at for at, entry in enumerate(entries)}
    selector = new_phi(header, I32, [constant(I32, numbers[entry]) for entry in meant], gates)
    switch = append(header, Value("switch", VOID, [selector]))
    switch.targets, switch.numbers = entries, tuple(range(1, len(entries)))
    _lower_switch(function, header)


def remove_trivial_phis(function: Function) -> None:
    while True:
        replacements: dict[Value, Value] = {}
        for block in function.blocks:
            for phi in block.phis:
                sources = {replacements.get(arg, arg) for arg in phi.args} - {phi}
                if len(sources) == 1:
                    replacements[phi] = sources.pop()
            if replacements and block.phis:
                block.phis = [phi for phi in block.phis if phi not in replacements]
        if not replacements:
            return
        replace_uses(function, replacements)


def _join_straight_lines(function: Function) -> bool:
    """Appends each block to its only predecessor if it is that one's only successor."""
    joined: set[Block] = set()
    for block in function.blocks:
        while block not in joined and len(block.succs) == 1 and len(block.succs[0].preds) == 1:
            following = block.insts.pop().targets[0]
            joined.add(following)
            for inst in following.insts:
                append(block, inst)
            for successor in block.succs:
                rename_pred(successor, following, block)
    function.blocks = [block for block in function.blocks if block not in joined]
    return bool(joined)


def _shape_loops(function: Function) -> bool:
    count = len(function.blocks)
    for loop in function.loops:
        header = loop.header
        latches = [pred for pred in header.preds if pred.index >= header.index]
        outside = [pred for pred in header.preds if pred.index < header.index]
        if len(latches) > 1 or latches[0].loop is not loop:
            funnel(function, header, latches, ".latch")
        if len(outside) > 1 or len(outside[0].succs) > 1:
            funnel(function, header, outside, ".preheader")
    return len(function.blocks) > count
