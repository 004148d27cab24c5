"""The VGPRs that are live as each block's body ends, along the edges that lanes take."""

from dagisel.isa.inst import VECTOR
from dagisel.mir.model import MachineBlock, Temp, temps_in
from dagisel.passes.schedule.graph import Dependences


def live_after_bodies(blocks: list[MachineBlock], graphs: list[Dependences]) -> list[set[Temp]]:
    live_in: list[set[Temp]] = [set() for _ in blocks]
    live_after: list[set[Temp]] = [set() for _ in blocks]
    for block in reversed(blocks):
        index, graph = block.index, graphs[block.index]
        live = live_after[index]
        for successor in block.succs:
            live |= live_in[successor]
        for label in block.labels[:1:-1]:
            for inst in reversed(label.insts):
                live.difference_update(temps_in(inst.defs))
                live.update([temp for temp in temps_in(inst.uses) if temp.bank == VECTOR])
        if not index:
            break
        read = {temp for unit in graph.units for temp in unit.inputs if temp.bank == VECTOR}
        live_in[index] = (live | read).difference(graph.makers, block.phis)
        for inside in range(index, block.loop_last + 1):  # what enters a loop lasts all through it
            live_after[inside] |= live_in[index]
    return live_after
