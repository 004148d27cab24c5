"""The end of a block: the values that its edges give to phis, and a branch that knows nothing of EXEC yet."""

from dagisel.analysis.divergence import near_and_far
from dagisel.dag.graph import Dag
from dagisel.ir.model import UNIFORM, Block
from dagisel.ir.types import I1
from dagisel.isa.constants import word
from dagisel.isa.inst import SCALAR, VECTOR, Operand
from dagisel.mir.model import BRANCH_LANES, BRANCH_SCC, EDGE, JUMP, MachineBlock, MachineInst
from dagisel.select.matcher import Matcher


def select_edges(dag: Dag, matcher: Matcher, block: Block) -> list[MachineInst]:
    """Emits what brings each value to its phi's bank, and returns the edges."""
    emitter = matcher.emitter
    edges = []
    for target in block.succs:
        phis: list[Operand] = []
        values: list[Operand] = []
        for phi, source in dag.edges.get((block, target), ()):
            if not phi.uses:
                continue
            sources = emitter.parts(source)
            if phi.type is I1 and phi.level == UNIFORM != source.level:
                matcher.set_scc(source)
                ones = [word(0xFFFFFFFF)] * len(sources)
                sources = emitter.emit(emitter.isa[f"s_cselect_{matcher.mask}"], [ones, [word(0)] * len(ones)], [])[0]
            for temp, part in zip(emitter.parts(phi), sources, strict=True):
                phis.append(temp)
                values.append(emitter.fresh_copy(part, SCALAR) if temp.bank == SCALAR and part.bank == VECTOR else part)
        if phis:
            edges.append(MachineInst(EDGE, [], values))
            edges[-1].moves = phis
    return edges


def select_branch(dag: Dag, matcher: Matcher, block: Block, code: MachineBlock) -> MachineInst:
    """Emits what sets SCC, if the branch needs it, and returns the branch."""
    condition = dag.conditions.get(block)
    if condition is None:
        code.succs = [block.succs[0].index]
        return MachineInst(JUMP, [], [])
    code.succs = [target.index for target in near_and_far(block)]
    if not block.diverges:
        matcher.set_scc(condition)
        return MachineInst(BRANCH_SCC, [], [])
    if condition.op == "xor" and condition.args[1].op == "const" and condition.args[1].bits == 1:
        condition = condition.args[0]
        code.succs.reverse()
    return MachineInst(BRANCH_LANES, [], [matcher.emitter.in_bank(matcher.emitter.parts(condition), SCALAR)])
