"""The shape of a function's blocks: their loops and dominators, and the three parts of each one's code."""

from dagisel.isa.inst import EXEC, Inst
from dagisel.isa.table import BRANCH, EXEC_OUT, SCC_IN, SCC_OUT
from dagisel.mir.model import EDGE, GLUED, INPUTS, OUTPUTS, RETURN, TERMINATORS, MachineBlock, MachineInst


class Graph:
    """Blocks are in topological order but for the latches' edges, with each loop contiguous, so one sweep is enough."""

    def __init__(self, blocks: list[MachineBlock]) -> None:
        self.blocks = blocks
        self.preds: list[list[int]] = [[] for _ in blocks]
        self.idom = [-1] * len(blocks)
        self.header = [-1] * len(blocks)  # of the innermost loop around each block
        for block in blocks:
            index = block.index
            self.header[index] = index if block.loop_last >= 0 else self.common_loop(index - 1, index) if index else -1
            for successor in block.succs:
                self.preds[successor].append(index)
                if successor > index:
                    self.idom[successor] = self._common_dominator(self.idom[successor], index)

    def _common_dominator(self, one: int, other: int) -> int:
        while one != other and min(one, other) >= 0:
            one, other = self.idom[max(one, other)], min(one, other)
        return other

    def loops_around(self, index: int) -> list[int]:
        """Their headers, innermost first."""
        headers = []
        header = self.header[index]
        while header >= 0:
            headers.append(header)
            header = self.header[header - 1] if header else -1  # the preheader is in the loop around it
        return headers

    def holds(self, header: int, index: int) -> bool:
        return header <= index <= self.blocks[header].loop_last

    def common_loop(self, one: int, other: int) -> int:
        return next((header for header in self.loops_around(one) if self.holds(header, other)), -1)


def writes_exec(inst: Inst) -> bool:
    return inst.op.effects & EXEC_OUT != 0 or bool(inst.defs) and inst.defs[0].code in (EXEC, EXEC + 1)


def head_length(insts: list[Inst]) -> int:
    """The function's inputs come before all else."""
    return int(bool(insts) and insts[0].op is INPUTS)


def tail_start(insts: list[Inst]) -> int:
    """Where the code that leaves a block starts: its edges, its branch or its return, and what sets their SCC."""
    at = len(insts)
    needs_scc = is_glued = False
    while at:
        inst = insts[at - 1]
        assert isinstance(inst, MachineInst)
        op = inst.op
        leaves = op in TERMINATORS or op is EDGE or op is RETURN or op.effects & BRANCH != 0
        if not (leaves or needs_scc or is_glued or op is OUTPUTS and at < len(insts) and insts[at].op is RETURN):
            break
        needs_scc = op.effects & SCC_IN != 0 or needs_scc and not op.effects & SCC_OUT
        is_glued = inst.flags & GLUED != 0 and not leaves
        at -= 1
    return at
