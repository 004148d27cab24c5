"""Turns a parallel move into instructions."""

from dagisel.isa.inst import CONSTANT, VECTOR, VGPR, Inst, Operand, register
from dagisel.isa.table import InstructionSet
from dagisel.mir.model import MachineInst


def sequence_moves(isa: InstructionSet, moves: list[tuple[int, Operand]]) -> list[Inst]:
    """`moves` has each target's code and its source. A cycle is broken by swapping."""
    code: list[Inst] = []
    pending = {target: source.code for target, source in moves if source.bank != CONSTANT and source.code != target}
    readers: dict[int, int] = {}
    for source in pending.values():
        readers[source] = readers.get(source, 0) + 1
    ready = [target for target in pending if target not in readers]
    for target in ready:
        source = pending.pop(target)
        code.append(_move(isa, target, register(source)))
        readers[source] -= 1
        if not readers[source] and source in pending:
            ready.append(source)
    while pending:
        start, source = pending.popitem()
        target = start
        while source != start:
            one, other = register(target), register(source)
            if one.bank == VECTOR:
                code.append(MachineInst(isa["v_swap_b32"], [one, other], [other, one]))
            else:
                code += [
                    MachineInst(isa["s_xor_b32"], [a], [a, b]) for a, b in ((one, other), (other, one), (one, other))
                ]
            target, source = source, pending.pop(source)
    return code + [_move(isa, target, source) for target, source in moves if source.bank == CONSTANT]


def _move(isa: InstructionSet, target: int, source: Operand) -> MachineInst:
    return MachineInst(isa["v_mov_b32" if target >= VGPR else "s_mov_b32"], [register(target)], [source])
