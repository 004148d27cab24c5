"""Describes the compiler's DAG, before selection, as vertices. It changes nothing."""

from typing import Final

from dagisel.analysis.divergence import near_and_far
from dagisel.dag.graph import Dag
from dagisel.dag.node import Node
from dagisel.dag.payloads import FixedRegister, MachineOp
from dagisel.dag.text import constant_text, flag_words, printable
from dagisel.ir.model import DIVERGENT, IN_VGPR, UNIFORM, VOLATILE, Block, Function, Global, Value
from dagisel.ir.types import VOID, signed
from dagisel.isa.images import DIMENSIONS, channel_names
from dagisel.isa.inst import Operand
from dagisel.isa.printer import register_name
from dagisel.mir.access import Access
from dagisel.rules.operations import FREE
from dagisel.views.names import NO_KEY, Names, key_of, symbol_name
from dagisel.views.vertex import Vertex

LEVELS: Final = {UNIFORM: "uniform", IN_VGPR: "uniform, in a VGPR", DIVERGENT: "divergent"}
_SPACES: Final = {0: "flat", 1: "global", 3: "LDS", 4: "constant", 5: "private", 7: "buffer", 8: "buffer"}


def memory_text(node: Node, merged: int = 0) -> str:
    access = node.detail
    if isinstance(access, Value) and node.op in ("load", "store", "atomicrmw", "cmpxchg"):
        inst = access
        access = Access(inst.args[0].type.space, None, (inst if node.op == "load" else inst.args[1]).type.store_size, 0)
        access.align, access.volatile, access.ordering = inst.number, inst.flags & VOLATILE != 0, inst.ordering
    if not isinstance(access, Access):
        return ""
    words = [_SPACES.get(access.space, f"address space {access.space}")]
    size = f"{merged} accesses merged" if merged else f"{access.size} bytes"
    words += [size, f"align {access.align}"] if access.size else []
    words = _image_words(access) if access.family == "image" else words
    words += [f"offset {access.offset}"] if access.offset else []
    words += ["scalar"] if access.family in ("s", "s_buffer") else []
    words += [flag for flag in ("unchanging", "volatile", "nontemporal", "last_use") if getattr(access, flag)]
    if ordering := access.ordering:
        strength = ("monotonic", "acquire", "release", "acq_rel")[ordering.acquire + 2 * ordering.release]
        words += ["seq_cst" if ordering.sequential else strength, f"{printable(ordering.scope) or 'system'} scope"]
    return ", ".join(words)


def _image_words(access: Access) -> list[str]:
    fields = access.fields
    words = [f"{DIMENSIONS[fields['dim']].name} image" if "dim" in fields else "BVH"]
    if fields.get("dmask") and not access.operation.startswith("atomic"):
        words.append(f"channels {channel_names(fields['dmask'])}")
    return words + [flag for flag in ("unorm", "a16", "d16", "tfe", "lwe") if fields.get(flag)]


def values_of(function: Function) -> list[Value]:
    return function.args + [value for block in function.blocks for value in block.phis + block.insts]


def node_of(value: Value) -> Node | None:
    """What a value is in the DAG now."""
    node = value.node if isinstance(value.node, Node) else None
    while node is not None and node.became is not None:
        node = node.became
    return node


def registers_of(node: Node) -> list[Operand]:
    """After selection: the temps that hold a node, even one that only names others' registers."""
    if node.parts or node.op not in FREE or not node.args:
        return [part for part in node.parts if part is not None]
    if node.op == "word":
        return [part for part in node.args[0].parts[node.args[1].bits :][:1] if part is not None]
    return [part for arg in node.args for part in registers_of(arg)]


def live_nodes(dag: Dag) -> set[Node]:
    """Those that an effect or a branch needs."""
    live: set[Node] = set()
    incoming = dag.incoming()
    pending = [*dag.roots, *dag.conditions.values()]
    while pending:
        node = pending.pop()
        if node not in live:
            live.add(node)
            pending += node.args or incoming.get(node, ())
    return live


def keys_by_node(dag: Dag) -> dict[Node, set[int]]:
    """The IR value that made each node, and any others that turned out to equal it."""
    keys = {node: {key_of(node.source)} - {NO_KEY} for nodes in dag.nodes for node in nodes}
    for value in values_of(dag.function):
        if (node := node_of(value)) is not None and node in keys and key_of(value) != NO_KEY:
            keys[node].add(key_of(value))
    return keys


def live_chain(node: Node, present: "set[Node] | dict[Node, int]") -> list[Node]:
    """The node's chain, looking through accesses that are gone or merged."""
    found, seen, pending = [], set(), list(node.chain)
    while pending:
        earlier = pending.pop(0)
        if earlier not in seen:
            seen.add(earlier)
            if earlier in present and earlier.op != "word":
                found.append(earlier)
            else:
                pending += earlier.chain
    return found


def new_vertex(number: int, block: Block, op: str, source: Value, names: Names) -> Vertex:
    key = key_of(source)
    return Vertex(number, names.block(block), op, name=names.short(key), line=names.line(key), keys={key} - {NO_KEY})


def dag_vertices(dag: Dag, names: Names, keep_dead: bool = False) -> list[Vertex]:
    """Operands before users, and a `br` to end each block that has one. Constants are written in their users."""
    live = live_nodes(dag)
    order: list[Node | Block] = []
    for block in dag.function.blocks:
        order += [node for node in dag.nodes[block.index] if keep_dead or node in live]
        order += [block] if block.succs else []
    ids = {node: number for number, node in enumerate(order) if isinstance(node, Node)}
    keys = keys_by_node(dag)
    incoming: dict[Node, list[tuple[Node, Block]]] = {}
    for (block, _), moves in dag.edges.items():
        for phi, value in moves:
            incoming.setdefault(phi, []).append((value, block))

    def operand(node: Node) -> str:
        if node in ids:
            return f"t{ids[node]}"
        if isinstance(node.detail, Value):
            return symbol_name(node.detail.name) if isinstance(node.detail, Global) else node.detail.op
        return constant_text(node.type, node.bits) if node.op == "const" else "-"

    def branch(number: int, block: Block) -> Vertex:
        vertex = new_vertex(number, block, "br", block.insts[-1], names)
        words = [names.block(target) for target in block.succs]
        if condition := dag.conditions.get(block):
            words = [operand(condition), *map(names.block, near_and_far(block))]
            vertex.operands = [ids[condition]] if condition in ids else []
            vertex.level = LEVELS[DIVERGENT if block.diverges else UNIFORM]
        vertex.text = ["br " + ", ".join(words)]
        return vertex

    def ordinary(number: int, node: Node) -> Vertex:
        vertex = new_vertex(number, node.block, printable(node.op), node.source, names)
        words = [operand(arg) for arg in node.args]
        words += [f"[{operand(value)}, {names.block(block)}]" for value, block in incoming.get(node, ())]
        head = " ".join([vertex.op, *_qualifiers(node), ", ".join(words)]).rstrip()
        if node.type is not VOID:
            vertex.type, vertex.level = printable(node.type.name), LEVELS[node.level]
        vertex.result = f"t{number}"
        vertex.text = [f"t{number}: {vertex.type} = {head}" if vertex.type else f"t{number}: {head}"]
        vertex.memory, vertex.keys, vertex.is_free = memory_text(node), keys[node], node.op in FREE
        vertex.name = vertex.name or names.short(min(vertex.keys, default=NO_KEY))
        vertex.operands = [ids[arg] for arg in node.args if arg in ids]
        vertex.chain = [ids[earlier] for earlier in live_chain(node, ids)]
        vertex.incoming = [ids[value] for value, _ in incoming.get(node, ()) if value in ids]
        return vertex

    return [ordinary(at, item) if isinstance(item, Node) else branch(at, item) for at, item in enumerate(order)]


def _qualifiers(node: Node) -> list[str]:
    detail = node.detail
    if isinstance(detail, MachineOp):
        return [detail.name]
    if isinstance(detail, Global):
        return [symbol_name(detail.name)]
    if isinstance(detail, Access) and detail.operation:
        return [detail.operation]
    if isinstance(detail, FixedRegister):
        return [register_name(detail.code, max(node.type.dwords, 1))]
    if node.op == "getelementptr" and node.source.op == node.op:
        scales = "".join(f" + {scale}*index" for scale in node.source.numbers)
        offset = f" + {signed(node.source.number & (1 << 64) - 1, 64)}" if node.source.number else ""
        return [f"(base{scales}{offset})"]
    return flag_words(node.flags)
