"""Reads or writes the VGPR of a row that M0 picks. The whole row is the operand until it has its registers."""

from dagisel.dag.node import Node
from dagisel.isa.inst import M0, VECTOR, Operand, register
from dagisel.isa.table import Opcode
from dagisel.select.operands import Emitter


def select_relative(emitter: Emitter, node: Node, op: Opcode) -> None:
    row, place, *written = node.args
    old = emitter.in_bank(emitter.parts(row), VECTOR, shared=not written)
    made: list[Operand] = [part or emitter.machine.temp(VECTOR) for part in emitter.results(node)]
    emitter.move(register(M0), emitter.part(place, 0))
    if written:
        emitter.add(op, [emitter.in_bank(made, VECTOR)], [emitter.part(written[0], 0), old]).tied = 1
    else:
        emitter.add(op, made, [old])
