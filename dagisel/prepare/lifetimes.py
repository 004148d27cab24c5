"""Lets allocas whose lifetimes never overlap share one place in the frame.

Those that share become one alloca, so that later passes keep their accesses in order. Each lane has its own private
memory, so only a lane's own path counts: that the wave runs both sides of a branch, in any order, does not matter.

    %a = alloca [64 x i32];  %b = alloca [16 x i32]              %a = alloca [64 x i32]
    start %a ... end %a;  start %b ... end %b             ->     start %a ... end %a;  start %a ... end %a
"""

from dagisel.ir.edit import replace_uses
from dagisel.ir.model import Function, Value

Marker = tuple[int, bool]  # an alloca's bit, and whether its life starts


def share_allocas(function: Function) -> None:
    allocas = [inst for inst in function.blocks[0].insts if inst.op == "alloca" and not inst.args]
    if len(allocas) < 2:
        return
    bits = {alloca: 1 << at for at, alloca in enumerate(allocas)}
    overlapping = _overlapping([_markers(block.insts, bits) for block in function.blocks], function)
    places: list[_Place] = []
    # An alloca that nothing starts lives as long as the function.
    for alloca in sorted([each for each in allocas if bits[each] in overlapping], key=lambda each: -each.numbers[0]):
        bit, others = bits[alloca], overlapping[bits[alloca]]
        place = next((each for each in places if not each.held & others and not each.barred & bit), None)
        if place is None:
            place = _Place()
            places.append(place)
        place.allocas.append(alloca)
        place.held |= bit
        place.barred |= others
    replacements: dict[Value, Value] = {}
    for place in places:
        first = min(place.allocas, key=lambda each: bits[each])  # which comes before the users of all
        first.numbers, first.number = place.allocas[0].numbers, max([each.number for each in place.allocas])
        replacements.update({each: first for each in place.allocas if each is not first})
    function.blocks[0].insts = [inst for inst in function.blocks[0].insts if inst not in replacements]
    replace_uses(function, replacements)


class _Place:
    def __init__(self) -> None:
        self.allocas: list[Value] = []  # the largest first
        self.held = 0
        self.barred = 0  # those that may be alive when one of these starts


def _markers(insts: list[Value], bits: dict[Value, int]) -> list[Marker]:
    markers = []
    for inst in insts:
        if inst.op == "intrinsic" and inst.text.startswith("lifetime."):
            pointer = inst.args[0].args[0] if inst.args[0].op == "addrspacecast" else inst.args[0]
            if pointer in bits:
                markers.append((bits[pointer], inst.text.startswith("lifetime.start")))
    return markers


def _overlapping(markers: list[list[Marker]], function: Function) -> dict[int, int]:
    """For each alloca that is started, those that may be alive then."""
    overlapping: dict[int, int] = {}
    at_end = [0] * len(markers)
    changed = True
    while changed:
        changed = False
        for block in function.blocks:
            alive = 0
            for pred in block.preds:
                alive |= at_end[pred.index]
            for bit, starts in markers[block.index]:
                if starts:
                    overlapping[bit] = overlapping.get(bit, 0) | alive
                alive = alive | bit if starts else alive & ~bit
            changed |= alive != at_end[block.index]
            at_end[block.index] = alive
    return overlapping
