"""Selects the pseudo-instructions that say which lanes must run."""

from dagisel.dag.node import Node
from dagisel.dag.payloads import MachineOp
from dagisel.ir.model import Unsupported
from dagisel.isa.inst import CONSTANT, LITERAL, SCALAR, VECTOR
from dagisel.mir.lanes import PSEUDOS, SET_INACTIVE
from dagisel.select.operands import Emitter


def select_lanes(emitter: Emitter, node: Node, detail: MachineOp) -> None:
    op = next((op for op in PSEUDOS if op.name == detail.name), None)
    if op is None:
        raise Unsupported(f"{emitter.subtarget.chip.name} has no instruction for llvm.{detail.name}", node.source)
    uses = [
        emitter.in_bank(emitter.parts(arg), SCALAR) if slot.is_mask else emitter.part(arg, 0)
        for arg, slot in zip(node.args, op.sources, strict=True)
    ]
    if op is SET_INACTIVE and (uses[1].bank != CONSTANT or uses[1].code == LITERAL):
        uses[1] = emitter.in_bank([uses[1]], VECTOR)  # its mask leaves room for only one more scalar
    emitter.add(op, emitter.parts(node) if op.results else [], uses, detail.fields)
