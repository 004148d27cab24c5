"""Finds neighbouring loads and stores that one instruction can make."""

from typing import Final, NamedTuple

from dagisel.dag.node import Node, access_of
from dagisel.ir.types import CONSTANT
from dagisel.target.subtarget import Subtarget

_MERGED_FAMILIES: Final = ("s", "global", "scratch", "ds")


class Merged(NamedTuple):
    members: list[Node]  # by offset
    size: int  # from the first member's offset; 0 for the two-address form of LDS


def _offset(node: Node) -> int:
    return access_of(node).offset


def merge_accesses(nodes: list[Node], subtarget: Subtarget) -> dict[Node, Merged | None]:
    """A merged load stands where its first member did and a store where its last did. Other members map to None."""
    sets: dict[object, list[Node]] = {}
    run_of: dict[Node, list[Node]] = {}
    for node in nodes:
        access = access_of(node)
        if not access.is_simple or access.size % 4 or access.operation or access.family not in _MERGED_FAMILIES:
            continue
        kind = (access.family, access.nontemporal, access.last_use, access.space == CONSTANT)
        if node.op == "load":
            sets.setdefault((kind, node.args, node.chain), []).append(node)
            continue
        run = next((run_of[earlier] for earlier in node.chain if earlier in run_of), None)
        if run is None or not _extends(run, node) or len(node.chain) > 1 and not _may_wait_for(run, node):
            run = sets[node] = []
        run.append(node)
        run_of[node] = run
    position = {node: at for at, node in enumerate(nodes)}
    merged: dict[Node, Merged | None] = {}
    for members in sets.values():
        for group in _groups(sorted(members, key=_offset), subtarget) if len(members) > 1 else ():
            if members[0].op == "store":
                places = [members.index(store) for store in group.members]
                if max(places) - min(places) >= len(places):  # another store of the run is chained between them
                    continue
            merged.update(dict.fromkeys(group.members))
            merged[(min if members[0].op == "load" else max)(group.members, key=position.__getitem__)] = group
    return merged


def _extends(run: list[Node], store: Node) -> bool:
    access, first = access_of(store), access_of(run[0])
    if len(run) >= 16 or run[-1] not in store.chain or store.args[:-1] != run[0].args[:-1]:
        return False
    apart = all(access.is_apart_from(access_of(other)) for other in run)
    return apart and (access.family, access.nontemporal, access.target) == (
        first.family,
        first.nontemporal,
        first.target,
    )


def _may_wait_for(run: list[Node], store: Node) -> bool:
    """Whether the run's stores can move down to this one: nothing between them must follow them."""
    return all(node in run or node in run[0].chain or _has_passed(node, run) for node in store.chain)


def _has_passed(node: Node, run: list[Node]) -> bool:
    return node.op == "load" and access_of(node).is_simple and set(node.chain) <= set(run[0].chain)


def _groups(members: list[Node], subtarget: Subtarget) -> list[Merged]:
    first = access_of(members[0])
    sizes = [16, 12, 8]
    if first.family == "s":
        sizes = [64, 32, 16, 12, 8] if subtarget.isa.get("s_load_b96") else [64, 32, 16, 8]
    groups = []
    single = []
    at = 0
    while at < len(members):
        group = next((found for size in sizes if (found := _filling(members, at, size))), None)
        if group is None:
            single.append(members[at])
        else:
            groups.append(group)
        at += len(group.members) if group else 1
    while first.family == "ds" and len(single) > 1:
        low = single.pop(0)
        if two_address_fields(low, single[0]):
            groups.append(Merged([low, single.pop(0)], 0))
    return groups


def _filling(members: list[Node], at: int, size: int) -> Merged | None:
    """Members from `at` on that fill `size` bytes. Kernel arguments may leave gaps, since all of them can be read."""
    first = access_of(members[at])
    limit = first.offset + size
    if first.align < (4 if first.family != "ds" else 8 if size == 8 else 16):
        return None
    taken = []
    end = first.offset
    filled = 0
    for node in members[at : at + 16]:
        access = access_of(node)
        if access.offset < end or access.offset + access.size > limit:
            break
        taken.append(node)
        end = access.offset + access.size
        filled += access.size
    may_overread = limit <= first.readable and end > limit - size // 2
    return Merged(taken, size) if len(taken) > 1 and (filled == size or may_overread) else None


def two_address_fields(low: Node, high: Node) -> tuple[str, int, int, int] | None:
    """The form and the two offsets of an LDS instruction that makes both accesses, and what its address must gain."""
    first, second = access_of(low), access_of(high)
    size = first.size
    if size != second.size or size > 8 or min(first.align, second.align) < size:
        return None
    rounded = first.offset & -256 * size  # which other pairs may share
    for form, step, gain in (("2addr", size, 0), ("2addr_stride64", 64 * size, 0), ("2addr", size, rounded)):
        near, far = first.offset - gain, second.offset - gain
        if near % step == 0 and far % step == 0 and far // step < 256:
            return form, near // step, far // step, gain
    return None
