"""Instructions for loads, stores and atomics. Their cache bits and waits are left to `memory-model`."""

from dagisel.dag.node import Node, access_of
from dagisel.host import NO_FORK
from dagisel.ir.model import Unsupported
from dagisel.isa.constants import word
from dagisel.isa.inst import NO_FIELDS, Operand
from dagisel.isa.table import ATOMIC, LOAD, MUST_RETURN, STORE
from dagisel.mir.model import MachineInst
from dagisel.prepare.atomics import atomic_instruction
from dagisel.select.matcher import Matcher
from dagisel.select.operands import Emitter


def select_access(matcher: Matcher, node: Node) -> None:
    """A rule picks the instruction, unless the access names its own operation."""
    emitter, access = matcher.emitter, access_of(node)
    if access.family == "image":
        with NO_FORK:
            from dagisel.select.images import select_image

        select_image(emitter, node)
        return
    if node.shape is None:
        _select_operation(emitter, node)
    else:
        matcher.select(node)
    give_fields(emitter.unit.insts, access.fields, access.offset)


def give_fields(insts: list[MachineInst], fields: dict[str, int], offset: int) -> None:
    for inst in insts:
        if inst.op.effects & (LOAD | STORE | ATOMIC):
            moved = {} if "offset0" in fields else {"offset": offset + inst.fields.get("offset", 0)}
            inst.fields = fields | inst.fields | moved


def _select_operation(emitter: Emitter, node: Node) -> None:
    """An atomic, or a load or a store that converts, transposes or reports its status."""
    access = access_of(node)
    family, is_buffer = access.family, "buffer" in access.family
    returns = node.op == "load" or any(part is not None for part in node.parts)
    name = (
        atomic_instruction(family, access.operation, returns) if node.op == "atomic" else f"{family}_{access.operation}"
    )
    op = emitter.isa.get(name)
    if op is None:
        chip = emitter.subtarget.chip.name
        raise Unsupported(f"{chip} has no instruction for this {node.op} of {access.size} bytes", node.source)
    count = 3 if is_buffer else 1 if family in ("ds", "flat") else 2
    operands = [emitter.parts(arg) for arg in node.args]
    address, data = operands[:count], operands[count:]
    returns = returns or op.effects & MUST_RETURN != 0 or family == "ds" and bool(op.results)  # as a swap has
    wanted: list[Operand | None] = emitter.results(node) if returns else []
    if is_buffer and returns and (data or access.fields.get("tfe")):
        # An atomic returns in its data's registers, and a load with a status word expects zeros in its own.
        emitter.emit_tied(op, data[0] if data else [word(0)] * len(wanted), address, wanted, NO_FIELDS)
        return
    sources = data + address if is_buffer else address[:1] + data + address[1:]
    if returns:
        emitter.emit(op, sources, [wanted])
    else:
        emitter.emit_without_result(op, sources)
