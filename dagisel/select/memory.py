"""Instructions for loads, stores and atomics. Their cache bits and waits are left to `memory-model`."""

from typing import Final

from dagisel.dag.node import Node, access_of
from dagisel.ir.model import Unsupported
from dagisel.isa.constants import word
from dagisel.isa.inst import NO_ADDRESS, NULL, VECTOR, Operand, register
from dagisel.isa.table import Opcode
from dagisel.prepare.atomics import atomic_instruction
from dagisel.select.merge import Merged, two_address_fields
from dagisel.select.operands import Emitter, Parts

_ADDRESS_OPERANDS: Final = {
    "s": 2, "s_buffer": 2, "global": 2, "scratch": 2, "flat": 1, "ds": 1, "buffer": 3, "tbuffer": 3,
}  # fmt: skip


def select_access(emitter: Emitter, node: Node, merged: Merged | None) -> None:
    members = merged.members if merged else [node]
    access = access_of(members[0])
    returns = node.op == "atomic" and any(part is not None for part in node.parts)
    _transfer(emitter, node, members, merged.size if merged else access.size, returns)


def _transfer(emitter: Emitter, node: Node, members: list[Node], size: int, returns: bool) -> None:
    access = access_of(members[0])
    kind, family = node.op, access.family
    count = _ADDRESS_OPERANDS[family]
    fields = dict(access.fields)
    values = [arg for member in members for arg in member.args[count:]]
    is_narrow_store = kind == "store" and size in (1, 2) and not access.operation
    stores_high_half = is_narrow_store and values[0].op == "lshr" and values[0].args[1].bits == 16
    data = [emitter.parts(value.args[0] if stores_high_half else value) for value in values]
    wanted: list[Operand | None] = []
    for member in members if kind == "load" or returns else ():
        wanted += [None] * ((access_of(member).offset - access.offset) // 4 - len(wanted) if size else 0)
        wanted += emitter.results(member)
    gain = 0
    if not size:
        found = two_address_fields(members[0], members[1])
        assert found is not None
        form, fields["offset0"], fields["offset1"], gain = found
        name = f"ds_{kind}_{form}_b{8 * access.size}"
    else:
        fields["offset"] = access.offset
        if len(members) > 1:
            wanted += [None] * (size // 4 - len(wanted) if wanted else 0)
            data = [[part for parts in data for part in parts]] if data else []
        letter = "b" if size >= 4 or kind == "store" else "i" if access.signed else "u"
        name = f"{family}_{access.operation or f'{kind}_{letter}{8 * size}'}"
        if stores_high_half:
            name = f"{name}_d16_hi" if family == "ds" else name.replace("store", "store_d16_hi")
        elif kind == "atomic":
            name = atomic_instruction(family, access.operation, returns)
    op = emitter.isa.get(name)
    if op is None:  # an atomic access cannot be cut in pieces
        chip = emitter.subtarget.chip.name
        raise Unsupported(f"{chip} has no instruction for this {kind} of {access.size} bytes", node.source)
    address = address_operands(emitter, node.args[:count], op)
    if gain:
        address[0] = [emitter.shared_sum(address[0][0], gain)]
    sources = data + address if count == 3 else address[:1] + data + address[1:]
    if count == 3 and (returns or fields.get("tfe")):
        # A buffer atomic returns in its data's registers, and a load with a status word expects zeros in its own.
        start = data[0] if data else [word(0) for _ in wanted]
        sources[: len(data)] = [[emitter.in_bank([part], VECTOR, shared=False) for part in start]] if data else []
        emitter.emit(op, sources, [wanted + [None] * (len(start) - len(wanted))], fields)
        inst = next(inst for inst in reversed(emitter.unit.insts) if inst.op is op)
        inst.tied = 0 if data else len(inst.uses)
        if not data:
            position = emitter.unit.insts.index(inst)
            later = emitter.unit.insts[position:]
            del emitter.unit.insts[position:]
            inst.uses.append(emitter.in_bank(start, VECTOR, shared=False))
            emitter.unit.insts += later
        return
    emitter.emit(op, sources, [wanted], fields)
    if kind == "atomic" and not returns and family != "ds":
        emitter.unit.insts[-1].defs = []


def address_operands(emitter: Emitter, nodes: tuple[Node, ...], op: Opcode) -> list[Parts]:
    no_offset = register(NULL) if op.format in ("SMEM", "MUBUF", "MTBUF") else NO_ADDRESS
    return [
        emitter.parts(node) if node.op != "none" else [no_offset if position else NO_ADDRESS]
        for position, node in enumerate(nodes)
    ]
