"""Gives accesses at `x + 1`, `x + 2` and so on one address, although the IR allows those 32-bit sums to wrap.

The stretch of the block that holds them is made twice. In one copy the sums are exact, and a wave takes that one
unless some lane would wrap.
"""

from typing import Final

from dagisel.ir.edit import append, constant, copy_of, derived, jump, new_block, rename_pred
from dagisel.ir.intrinsics import intrinsic_of
from dagisel.ir.model import NSW, Block, Function, Value
from dagisel.ir.types import I1, I32, integer

Family = dict[Value, int]  # addresses of one block whose indices differ by constants, each with its constant

_FEWEST_IN_A_FAMILY: Final = 3
_FEWEST_ADDRESSES: Final = 5
_MOST_COPIES_EACH: Final = 16  # instructions for each address
_WIDEST_SPAN: Final = 1 << 20
_MOVABLE: Final = frozenset("add sub mul shl lshr ashr and or xor".split())


def narrow_index(address: Value) -> Value | None:
    """The i32 that a getelementptr sign-extends, if that is its only variable index."""
    index = address.args[-1].args[0] if address.args[-1].op == "sext" else address.args[-1]
    return index if len(address.args) == 2 and index.type is I32 else None


def guard_indices(function: Function, families: dict[tuple[Block, object], Family], wave_size: int) -> bool:
    """Says whether it changed the graph."""
    by_block: dict[Block, list[Family]] = {}
    for (block, _), family in families.items():
        terms = set(family.values())
        if len(terms) >= _FEWEST_IN_A_FAMILY and max(terms) - min(terms) < _WIDEST_SPAN:
            by_block.setdefault(block, []).append(family)
    chosen = [(block, found) for block, found in by_block.items() if sum(map(len, found)) >= _FEWEST_ADDRESSES]
    leaving: set[Value] = set()  # their blocks
    for block in function.blocks if chosen else ():
        leaving.update([arg for phi in block.phis for arg in phi.args])
        leaving.update([arg for inst in block.insts for arg in inst.args if arg.block is not block])
    count = len(function.blocks)
    for block, found in chosen:
        _guard(function, block, found, leaving, wave_size)
    return len(function.blocks) > count


def _is_copyable(inst: Value) -> bool:
    return intrinsic_of(inst).effect == "pure" if inst.op == "intrinsic" else inst.op not in ("call", "asm", "alloca")


def _guard(function: Function, block: Block, families: list[Family], leaving: set[Value], wave_size: int) -> None:
    addresses = {address for family in families for address in family}
    insts = block.insts
    places = [at for at, inst in enumerate(insts[:-1]) if inst in addresses or not addresses.isdisjoint(inst.args)]
    stretch, rest = insts[places[0] : places[-1] + 1], insts[places[-1] + 1 :]
    anchors = [narrow_index(next(iter(family))) for family in families]
    early = {anchor for anchor in anchors if anchor is not None}  # what the test needs
    for inst in reversed(stretch):
        if inst in early:
            early.update(inst.args)
    if len(stretch) > _MOST_COPIES_EACH * len(addresses):
        return
    if not all(inst.op in _MOVABLE if inst in early else _is_copyable(inst) for inst in stretch):
        return
    block.insts = insts[: places[0]] + [inst for inst in stretch if inst in early]
    stretch = [inst for inst in stretch if inst not in early]
    model = stretch[0]
    exact: dict[Value, tuple[Value, int]] = {}
    wraps = constant(I1, 0)
    for family, anchor in zip(families, anchors, strict=True):
        assert anchor is not None
        least, most = min(family.values()), max(family.values())
        lowest = append(block, derived(model, "add", I32, [anchor, constant(I32, least - next(iter(family.values())))]))
        too_high = append(block, derived(model, "sgt", I1, [lowest, constant(I32, (1 << 31) - 1 - most + least)]))
        wraps = too_high if wraps.op == "const" else append(block, derived(model, "or", I1, [wraps, too_high]))
        exact |= {address: (lowest, term - least) for address, term in family.items()}
    lanes = append(block, derived(model, "intrinsic", integer(wave_size), [wraps]))
    lanes.text = "amdgcn.ballot"
    ways = [new_block(function, block.name + suffix) for suffix in (".wraps", ".exact")]
    jump(block, ways, append(block, derived(model, "ne", I1, [lanes, constant(lanes.type, 0)])))
    copies = [_copy(stretch, ways[0], {}), _copy(stretch, ways[1], exact)]
    join = new_block(function, block.name + ".rest")
    for way in ways:
        jump(way, [join])
    for inst in rest:
        append(join, inst)
    for successor in join.succs:
        rename_pred(successor, block, join)
    used = {arg for inst in rest for arg in inst.args}
    for inst in stretch:
        if inst in used or inst in leaving:  # it becomes the phi, so that its users need no change
            inst.op, inst.text, inst.args, inst.targets = "phi", "", [copy[inst] for copy in copies], list(ways)
            append(join, inst)


def _copy(stretch: list[Value], block: Block, exact: dict[Value, tuple[Value, int]]) -> dict[Value, Value]:
    copies: dict[Value, Value] = {}
    for inst in stretch:
        args = [copies.get(arg, arg) for arg in inst.args]
        if inst in exact:
            lowest, distance = exact[inst]
            args[1] = append(block, derived(inst, "add", I32, [lowest, constant(I32, distance)]))
            args[1].flags = NSW
        copies[inst] = append(block, copy_of(inst, args))
    return copies
