"""Instructions for image accesses. A load asks only for the channels that are read."""

from dagisel.dag.node import Node, access_of
from dagisel.isa import images
from dagisel.isa.constants import word
from dagisel.isa.inst import NO_ADDRESS, Operand
from dagisel.isa.table import BVH, LOAD, STORE
from dagisel.select.operands import Emitter


def select_image(emitter: Emitter, node: Node) -> None:
    access = access_of(node)
    op = emitter.isa[f"image_{access.operation}"]
    fields = {name: value for name, value in access.fields.items() if value}
    operands = [emitter.parts(arg) for arg in node.args]
    data = [] if op.effects & LOAD else [operands.pop()]
    used = len(images.address_widths(op, fields, False))
    operands[used:used] = [[NO_ADDRESS]] * (images.ADDRESS_OPERANDS - used)
    wanted = [] if op.effects & STORE else emitter.results(node)
    has_status = "tfe" in fields or "lwe" in fields
    if not data and access.is_simple and not images.gathers(op) and not op.effects & BVH:
        wanted = _drop_channels(fields, wanted, len(wanted) - has_status)
    if has_status:  # a texel that is not resident leaves its registers as they were
        emitter.emit_tied(op, [word(0)] * len(wanted), operands, wanted, fields)
    elif not data:
        emitter.emit(op, operands, [wanted], fields)
    elif any(part is not None for part in wanted):
        emitter.emit_tied(op, data[0], operands, wanted, fields)
    else:
        emitter.emit_without_result(op, data + operands, fields)


def _drop_channels(fields: dict[str, int], wanted: list[Operand | None], dwords: int) -> list[Operand | None]:
    """Clears the dmask's bits for those of the first `dwords` that nothing reads, and returns the rest."""
    channels = [1 << bit for bit in range(4) if fields["dmask"] >> bit & 1]
    step = 2 if "d16" in fields else 1
    kept = [at for at in range(dwords) if wanted[at] is not None] or [0]
    fields["dmask"] = sum([sum(channels[step * at : step * at + step]) for at in kept])
    return [wanted[at] for at in kept] + wanted[dwords:]
