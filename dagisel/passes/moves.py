"""Replaces parallel moves, spills and reloads with instructions, and leaves one list of labels in place of the blocks.

    %v1(v0), %v2(v1) = edge %v3(v1), %v4(v0)    ->    v0, v1 = v_swap_b32 v1, v0

An edge's field "busy" has the registers that are live after it, which its moves must spare if other lanes go on.
"""

from typing import Final

from dagisel.isa.inst import CONSTANT, EXEC, VECTOR, VGPR, Inst, Operand, register
from dagisel.isa.table import InstructionSet
from dagisel.mir.abi import SCRATCH_SGPRS
from dagisel.mir.model import (
    EDGE,
    FENCE,
    INPUTS,
    IS_COPY,
    ORDER,
    OUTPUTS,
    RELOAD,
    SPILL,
    WAVE,
    MachineBlock,
    MachineFunction,
    MachineInst,
)
from dagisel.mir.registers import bits_of
from dagisel.mir.scratch import Scratch, lane_access

_MOST_WASTED_MOVES: Final = 2


def lower_moves(machine: MachineFunction) -> None:
    scratch = Scratch(machine, machine.frame.base)
    for block in machine.blocks:
        if len(block.labels) > 3:
            _move_edges_before_test(machine, block)
        for label in block.labels:
            code: list[Inst] = []
            scratch.far = 0
            for inst in label.insts:
                if inst.op.format == "PSEUDO":
                    assert isinstance(inst, MachineInst)
                    if inst.op is SPILL or inst.op is RELOAD:
                        expanded = _access(machine, scratch, inst)
                    else:
                        expanded = _expand(machine, inst)
                        scratch.far = scratch.far if inst.op is FENCE or inst.op is ORDER else 0
                    for each in expanded:
                        assert isinstance(each, MachineInst)
                        each.stands_for(inst).flags |= inst.flags & WAVE
                    code += expanded
                else:
                    code.append(inst)
            label.insts = code
            machine.labels.append(label)
    machine.blocks = []


def _move_edges_before_test(machine: MachineFunction, block: MachineBlock) -> None:
    """The moves of one way out of a scalar branch go before it if the other way does not mind, saving a jump."""
    test, near, far = (label.insts for label in block.labels[-3:])
    if not test or test[-1].op.name != "s_cbranch_scc0":
        return
    loops = min(block.succs) <= block.index
    way = near if loops else far
    edge = way[0]
    if len(way) != 2 or edge.op is not EDGE or not isinstance(edge, MachineInst):
        return
    if not loops and any(inst.op is not EDGE for inst in near[:-1]):
        return
    moves = _expand(machine, edge)
    needed = edge.fields["busy"] | (0 if loops else bits_of([use for inst in near for use in inst.uses]))
    is_cheap = loops or len(moves) <= _MOST_WASTED_MOVES
    if is_cheap and not _written(moves) & needed and all(move.op.name != "s_xor_b32" for move in moves):
        test[-1:-1] = [move.stands_for(edge) for move in moves if isinstance(move, MachineInst)]
        del way[0]


def _expand(machine: MachineFunction, inst: MachineInst) -> list[Inst]:
    isa, op = machine.subtarget.isa, inst.op
    if op is INPUTS:
        return _sequence(isa, [(temp.code, source) for temp, source in zip(inst.defs, inst.moves, strict=True)])
    if op is OUTPUTS or op is EDGE:
        code = _sequence(isa, [(target.code, source) for target, source in zip(inst.moves, inst.uses)])
        if len(inst.uses) > len(inst.moves):
            if _written(code) & inst.fields["busy"]:
                return _for_other_lanes(machine, inst, code)
        return code
    return [] if op is FENCE else [inst]


def _access(machine: MachineFunction, scratch: Scratch, inst: MachineInst) -> list[Inst]:
    data, slot = (inst.defs + inst.uses)[0], inst.fields["slot"]
    if data.bank == VECTOR:
        return scratch.access(inst.op is SPILL, data, 4 * slot)
    return [lane_access(machine, inst.op is SPILL, data.code, slot)]


def _for_other_lanes(machine: MachineFunction, edge: MachineInst, moves: list[Inst]) -> list[Inst]:
    """The moves would overwrite what the lanes that go on still need, so only the others are turned on."""
    suffix = f"_b{machine.subtarget.wave_size}"
    saved = register(SCRATCH_SGPRS, machine.subtarget.mask_dwords)
    narrow = machine.subtarget.isa[
        ("s_and_saveexec" if edge.fields.get("inverted") else "s_and_not0_saveexec") + suffix
    ]
    restore = MachineInst(machine.subtarget.isa["s_mov" + suffix], [register(EXEC, saved.size)], [saved])
    return [MachineInst(narrow, [saved], [edge.uses[-1]]), *moves, restore]


def _written(code: list[Inst]) -> int:
    return sum({1 << result.code for move in code for result in move.defs})


def _sequence(isa: InstructionSet, moves: list[tuple[int, Operand]]) -> list[Inst]:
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
    return MachineInst(isa["v_mov_b32" if target >= VGPR else "s_mov_b32"], [register(target)], [source], flags=IS_COPY)
