"""The merge-accesses pass: neighbouring loads, or stores, become one access. The rules say which widths exist.

It works on the legal DAG, where two accesses with the same address operands differ only in their offsets. A merged load
stands where its first member did, and a store where its last did. Members of less than a dword are cut out of the
result, or joined, by ordinary nodes, which are then combined with their users.

    a = load.global:i16 p, offset 0                 w = load.global:i32 p
    b = load.global:i16 p, offset 2     becomes     y = packed.fadd w, x
    y = packed.fadd (pack a, b), x
"""

from typing import Final, NamedTuple

from dagisel.dag.graph import Dag, shape_of
from dagisel.dag.node import Node, access_of
from dagisel.ir import types
from dagisel.ir.types import CONSTANT, I32, VOID
from dagisel.legalize import parts
from dagisel.lower.memory.forms import give_form, widest_for, widths
from dagisel.lower.memory.narrow import fit_narrow_loads
from dagisel.mir.access import Access

_FAMILIES: Final = ("s", "global", "scratch", "ds", "flat")
_SWIZZLED: Final = 1 << 3 | 1 << 6  # in a buffer access's cache bits: on gfx11, and on gfx12
_LONGEST_RUN: Final = 32  # of stores, each of which is held against all before it
_DEEPEST_PATTERN: Final = 3  # users further than this from a changed node have nothing new to match
_PAIR_OFFSETS: Final = 256  # that each address of an LDS pair can reach, in elements
_WIDE_ARGUMENTS: Final = 192  # bytes; the SGPRs have no room for more rows of 16


class _Group(NamedTuple):
    members: list[Node]  # by offset
    start: int
    size: int
    align: int


def merge_accesses(dag: Dag) -> None:
    merger = _Merger(dag)
    for block in dag.function.blocks:
        dag.block = block
        merger.block()
    merger.finish()
    for index in merger.with_narrow_loads:
        fit_narrow_loads(dag, dag.nodes[index])


def _offset(node: Node) -> int:
    return access_of(node).offset


def _may_merge(access: Access) -> bool:
    """A raw buffer checks each dword against its bounds, so only whole dwords can share an access there."""
    if access.family == "buffer":
        is_raw = not access.fields.get("idxen") and not access.cache_bits & _SWIZZLED
        return access.is_simple and not access.operation and is_raw and access.size % 4 == 0 and access.align >= 4
    return access.is_simple and not access.operation and access.family in _FAMILIES


def _kind(access: Access) -> tuple[object, ...]:
    """Only accesses of one kind are merged."""
    is_constant = access.space == CONSTANT
    return access.family, is_constant, access.target, access.nontemporal, access.last_use, access.cache_bits


def _neighbourhoods(nodes: list[Node]) -> list[list[Node]]:
    """Sets of loads that may all be made at the first, and runs of stores that may all be made at the last."""
    sets: dict[object, list[Node]] = {}
    run_of: dict[Node, list[Node]] = {}
    stops = 0  # lanes may not come back from a call or a kill, and no chain holds a constant's load behind it
    for node in nodes:
        if node.op != "load" and node.op != "store":
            stops += node.op == "call" or node.op == "lanes" and node.type is VOID
            continue
        access = access_of(node)
        if not _may_merge(access):
            continue
        if node.op == "load":
            sets.setdefault((_kind(access), node.args, node.chain, stops), []).append(node)
            continue
        run = next((run_of[earlier] for earlier in node.chain if earlier in run_of), None)
        if run is None or not _extends(run, node) or len(node.chain) > 1 and not _may_wait_for(run, node):
            run = sets[node] = []
        run.append(node)
        run_of[node] = run
    return [members for members in sets.values() if len(members) > 1]


def _extends(run: list[Node], store: Node) -> bool:
    access, first = access_of(store), access_of(run[0])
    if len(run) >= _LONGEST_RUN or run[-1] not in store.chain or store.args[:-1] != run[0].args[:-1]:
        return False
    return _kind(access) == _kind(first) and all(access.is_apart_from(access_of(other)) for other in run)


def _may_wait_for(run: list[Node], store: Node) -> bool:
    """Whether the run's stores can move down to this one: nothing between them must follow them."""
    return all(node in run or node in run[0].chain or _has_passed(node, run) for node in store.chain)


def _has_passed(node: Node, run: list[Node]) -> bool:
    return node.op == "load" and access_of(node).is_simple and set(node.chain) <= set(run[0].chain)


def _groups(dag: Dag, members: list[Node]) -> list[_Group]:
    """Every member is in one, perhaps alone."""
    sizes = widths(dag, members[0].op, access_of(members[0]).family)
    groups = []
    at = 0
    while at < len(members):
        first = access_of(members[at])
        group = _Group([members[at]], first.offset, first.size, first.align)
        for size in sizes:
            if size > first.size and (found := _filling(dag, members[at : at + size], size)):
                group = found
                break
        groups.append(group)
        at += len(group.members)
    return groups


def _filling(dag: Dag, members: list[Node], size: int) -> _Group | None:
    """The first members, if they fill `size` bytes well enough."""
    first = access_of(members[0])
    is_load, is_scalar = members[0].op == "load", first.family == "s"
    taken = []
    # A kernel's pointers arrive as separate dwords, and must land in even registers.
    start = end = first.offset & -8 if first.readable else first.offset
    align = first.align
    used = 0  # a bit for each dword
    for node in members:
        access = access_of(node)
        at = access.offset - start
        # Results stay aligned in their registers, but for those of a vector load that one shift brings out.
        is_placed = at % min(access.size & -access.size, 16 if is_scalar else 4) == 0
        is_placed = is_placed or is_load and not is_scalar and access.size <= 4
        if access.offset + access.size > start + size or not is_placed or not is_load and access.offset != end:
            break
        taken.append(node)
        end = max(end, access.offset + access.size)
        align = max(align, min(access.align, at & -at))
        used |= (1 << (access.size + 3) // 4) - 1 << at // 4
    # Bytes between two that are read are on their pages. Past the end, only kernel arguments are known to be there.
    may_overrun = first.readable > 0 and start + size <= first.readable
    is_filled = end == start + size or may_overrun and end > start + size // 2
    is_dense = first.readable > 0 or used.bit_count() * (8 if is_scalar else 6) >= size
    has_place = not first.readable or size <= 32 or start < _WIDE_ARGUMENTS
    if len(taken) < 2 or not has_place or not is_filled or not is_dense or size > widest_for(dag, first.family, align):
        return None
    return _Group(taken, start, size, align)


def _pair_offsets(low: _Group, high: _Group) -> tuple[str, int, int, int] | None:
    """The form and the two offsets of an LDS instruction that makes both accesses, and what its address must gain."""
    size, first, second = low.size, low.start, high.start
    if size != high.size or size not in (4, 8) or min(low.align, high.align) < size:
        return None
    rounded = first & -_PAIR_OFFSETS * size  # which other pairs may share
    for form, step, gain in (("_two", size, 0), ("_two_far", 64 * size, 0), ("_two", size, rounded)):
        near, far = first - gain, second - gain
        if near % step == 0 and far % step == 0 and far // step < _PAIR_OFFSETS:
            return form, near // step, far // step, gain
    return None


def _instructions(dag: Dag, groups: list[_Group]) -> list[list[_Group]]:
    """The groups that each instruction will make: one, or in LDS perhaps two."""
    found: list[list[_Group]] = []
    waiting: list[_Group] = []
    kind, family = groups[0].members[0].op, access_of(groups[0].members[0]).family
    for group in groups:
        pair = _pair_offsets(waiting[0], group) if len(waiting) == 1 and family == "ds" else None
        if pair is not None and group.size in widths(dag, kind + pair[0], family):
            waiting.append(group)
        else:
            found.append([group])
            waiting = found[-1] if group.size in (4, 8) else waiting
    return [together for together in found if len(together) > 1 or len(together[0].members) > 1]


class _Merger:
    def __init__(self, dag: Dag) -> None:
        self.dag = dag
        self.distance: dict[Node, int] = {}  # of each node that was made again, from a narrow load
        self.replaced_stores: set[Node] = set()
        self.with_narrow_loads: list[int] = []  # blocks
        self.made_nodes = False  # other than accesses, so that uses must be counted again
        dag.forget_nodes()

    def block(self) -> None:
        dag = self.dag
        nodes = dag.nodes[dag.block.index]
        accesses = [node for node in nodes if node.op == "load" or node.op == "store"]
        if any(node.op == "load" and access_of(node).size < 4 for node in accesses):
            self.with_narrow_loads.append(dag.block.index)
        planned: dict[Node, list[_Group] | None] = {}
        for members in _neighbourhoods(nodes) if len(accesses) > 1 else ():
            position = {node: at for at, node in enumerate(members)}
            for groups in _instructions(dag, _groups(dag, sorted(members, key=_offset))):
                merged = [node for group in groups for node in group.members]
                planned.update(dict.fromkeys(merged))
                planned[(min if merged[0].op == "load" else max)(merged, key=position.__getitem__)] = groups
        if not planned and not self.distance:
            return
        kept = dag.nodes[dag.block.index] = []
        for node in nodes:
            if self.distance and self._make_again(node):
                continue
            if (together := planned.get(node)) is not None:
                dag.source = node.source
                self._merge(node, together)
            if node not in planned or node.op == "word":
                kept.append(node)

    def _make_again(self, node: Node) -> bool:
        """Gives a node its operands' replacements. Says whether it was replaced in turn."""
        distances = [self.distance[arg] for arg in node.args if arg in self.distance]
        if not distances:
            return False
        distance = min(distances)
        dag, args = self.dag, tuple([arg.became or arg if arg in self.distance else arg for arg in node.args])
        if distance < _DEEPEST_PATTERN and dag.can_remake(node):
            dag.source, dag.epoch = node.source, node.epoch
            node.became = dag.remake(node, args)
            self.distance[node] = distance + 1
            return True
        node.args = args
        if node.shape is not None and node.detail is None:
            node.shape = shape_of(dag.rules, node.op, node.type, args)
        return False

    def _merge(self, node: Node, groups: list[_Group]) -> None:
        dag, first = self.dag, access_of(groups[0].members[0])
        access = first.piece(0, groups[-1].start + groups[-1].size - groups[0].start)
        access.offset, access.align = groups[0].start, groups[0].align
        members = [member for group in groups for member in group.members]
        access.unchanging = all(access_of(member).unchanging for member in members)
        address, form = node.args if node.op == "load" else node.args[:-1], node.op
        if len(groups) == 2:
            pair = _pair_offsets(groups[0], groups[1])
            assert pair is not None
            form, access.fields = form + pair[0], {"offset0": pair[1], "offset1": pair[2]}
            address = (dag.binary("add", address[0], pair[3]),) if pair[3] else address
        self.made_nodes |= node.op == "store" or len(groups) == 2
        for operand in address:
            operand.uses += 1
        if node.op == "load":
            wide = dag.unique("load", types.words((sum(group.size for group in groups) + 3) // 4), address, node.level)
            for at, group in enumerate(groups):
                self._hand_out(wide, group, at * group.size)
        else:
            wide = dag.effect("store", VOID, (*address, *map(self._data, groups)), node.level)
            self.replaced_stores.update(members)
        wide.chain = tuple(dict.fromkeys(early for member in members for early in member.chain if early not in members))
        give_form(dag, wide, access, form, groups[0].size)
        for member in members:
            member.chain = (wide,)
            dag.merged_into[member] = wide

    def _hand_out(self, wide: Node, group: _Group, start: int) -> None:
        dag, source = self.dag, self.dag.source
        if group.size < 4:
            wide.maybe = (1 << 8 * group.size) - 1
        start -= group.start
        for member in group.members:
            access = access_of(member)
            index, within = divmod(start + access.offset, 4)
            if access.size >= 4 and not within:
                member.stand_for(wide, dag.i32(index))
                continue
            dag.source = member.source
            bits = dag.word(wide, index)
            if within + access.size > 4:
                bits = dag.node("fshr", I32, (dag.word(wide, index + 1), bits, dag.i32(8 * within)))
            elif within:
                bits = dag.binary("lshr", bits, 8 * within)
            member.became = dag.binary("and", bits, (1 << 8 * access.size) - 1)
            self.distance[member] = 0
        dag.source = source

    def _data(self, group: _Group) -> Node:
        dag = self.dag
        pieces = []
        for member in group.members:
            size, data = access_of(member).size, member.args[-1]
            narrow = parts.narrowed(dag, types.integer(8 * size), dag.view(I32, data)) if size < 4 else data
            pieces.append((8 * (_offset(member) - group.start), narrow))
        return parts.in_a_row(dag, parts.concatenate(dag, pieces, (group.size + 3) // 4))

    def finish(self) -> None:
        dag = self.dag
        if self.distance:
            for block, condition in dag.conditions.items():
                dag.conditions[block] = condition.became or condition
            for edge, moves in dag.edges.items():
                dag.edges[edge] = [(phi, value.became or value) for phi, value in moves]
        if self.distance or self.made_nodes:
            dag.roots = [root for root in dag.roots if root not in self.replaced_stores]
            dag.recount()
