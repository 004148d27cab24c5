"""Checks the blocks of machine IR: their order and loops, how each ends, and that temps are made before use."""

from dagisel.isa.inst import SCC, TTMP, VECTOR, VGPR, Inst
from dagisel.isa.table import BRANCH, CONDITIONAL, ENDS, PSEUDO, SCC_IN, SCC_OUT, VCC_IN
from dagisel.mir.abi import LANE_SGPRS, STACK_POINTER
from dagisel.mir.blocks import Graph, tail_start
from dagisel.mir.forms import SELECTED
from dagisel.mir.model import (
    CALL_SITE,
    EDGE,
    INPUTS,
    JUMP,
    OUTPUTS,
    RELOAD,
    RETURN,
    SPILL,
    TERMINATORS,
    Group,
    MachineBlock,
    MachineFunction,
    MachineInst,
    Temp,
    temps_in,
)
from dagisel.mir.statement import ASSEMBLY
from dagisel.verify.fault import VerifyError
from dagisel.verify.machine import check_each, describe


def verify_blocks(machine: MachineFunction, form: int) -> None:
    for check in (_check_selected_end if form == SELECTED else _check_parts, _check_successors, _check_edges):
        for block in machine.blocks:
            try:
                check(machine, block)
            except VerifyError as error:
                error.block = block.index
                raise
    graph = Graph(machine.blocks)
    for block in machine.blocks:
        if fault := _loop_fault(graph, block):
            raise VerifyError(fault, block=block.index)


def _check_selected_end(machine: MachineFunction, block: MachineBlock) -> None:
    insts = block.labels[0].insts
    if len(block.labels) > 1 or any(inst.op.effects & BRANCH for inst in insts):
        raise VerifyError("before `exec`, a block is one label that ends in jump, branch_scc, branch_lanes or return")
    for inst in insts[:-1]:
        if inst.op in TERMINATORS or inst.op is RETURN:
            raise VerifyError(f"{inst.op.name} is not at the end of its block", inst)
    last = insts[-1].op if insts else None
    if last is None or last not in (*TERMINATORS, RETURN):
        raise VerifyError("the block does not end in jump, branch_scc, branch_lanes or return")
    if len(set(block.succs)) != len(block.succs) or len(block.succs) != (
        0 if last is RETURN else 1 + (last is not JUMP)
    ):
        raise VerifyError(f"{last.name} takes {'one block' if last is JUMP else 'two different blocks'}", insts[-1])
    start = tail_start(insts)
    for at, inst in enumerate(insts):
        if inst.op is EDGE and (at < start or any(later.op.unit != PSEUDO for later in insts[at:])):
            raise VerifyError("an edge must stand just before its block's branch", inst)


def _check_parts(machine: MachineFunction, block: MachineBlock) -> None:
    if len(block.labels) < 3:
        raise VerifyError("the block lacks its body or its tail")
    for inst in block.labels[1].insts:
        if inst.op.effects & BRANCH or inst.op is EDGE or inst.op is RETURN:
            raise VerifyError(f"{inst.op.name} belongs in the block's tail", inst)
    tail = [inst for label in block.labels[2:] for inst in label.insts]
    effects = tail[-1].op.effects if tail else 0
    if not tail or not (tail[-1].op is RETURN or effects & ENDS or effects & BRANCH and not effects & CONDITIONAL):
        raise VerifyError("the block does not end in s_branch or return")
    starts = {other.labels[0]: other.index for other in machine.blocks if block.succs}
    targets = {starts.get(inst.target, -1) for inst in tail if inst.target and inst.target not in block.labels[2:]}
    lanes_wait = any(other.diverges for other in machine.blocks)
    strays = [target for target in targets.difference(block.succs) if target <= block.index or not lanes_wait]
    if strays or not lanes_wait and targets != set(block.succs) or block.diverges and len(block.succs) != 2:
        raise VerifyError("the block's branches do not agree with its successors")


def _check_successors(machine: MachineFunction, block: MachineBlock) -> None:
    back = [index for index in block.succs if index <= block.index]
    if len(block.succs) > 2 or len(back) > 1 or any(machine.blocks[index].loop_last != block.index for index in back):
        raise VerifyError("each loop must have one latch, and each latch one loop")


def _check_edges(machine: MachineFunction, block: MachineBlock) -> None:
    homes = {phi: index for index in block.succs for phi in machine.blocks[index].phis}
    reached: set[int] = set()
    for label in block.labels:
        for edge in label.insts:
            if edge.op is EDGE and isinstance(edge, MachineInst) and edge.moves:
                targets = {homes.get(phi, -1) for phi in edge.phis()}
                if len(set(edge.phis())) != len(edge.moves) or len(targets) > 1 or targets & {-1, *reached}:
                    raise VerifyError(f"{describe(edge)} does not set the phis of one successor", edge)
                reached |= targets


def _loop_fault(graph: Graph, block: MachineBlock) -> str:
    index, preds = block.index, graph.preds[block.index]
    if index and graph.idom[index] < 0:
        return "no earlier block leads to this one"
    if block.loop_last >= 0:
        if sorted(preds) != [index - 1, block.loop_last] or len(graph.blocks[index - 1].succs) != 1:
            return "a loop must be entered from the block before its header, and that must lead nowhere else"
        if not all(graph.holds(outer, block.loop_last) for outer in graph.loops_around(index)):
            return "this loop ends after the one around it"
    inside = [header for header in graph.loops_around(index) if header != index]
    return "" if all(graph.holds(header, pred) for header in inside for pred in preds) else "a loop is entered here"


def verify_temps(machine: MachineFunction) -> None:
    """Before allocation."""
    defined: set[Temp] = set()
    padding: set[Temp] = set()
    check_each(machine, lambda inst: _check_named_registers(machine, inst))
    for block in machine.blocks:
        if defined.intersection(block.phis) or len(set(block.phis)) < len(block.phis):
            raise VerifyError("a phi is defined twice", block=block.index)
        defined.update(block.phis)
        for place, label in enumerate(block.labels):
            _check_conventions(label.insts, is_first=not block.index and not place)
            has_scc = False
            may_set_masks = len(block.labels) > 1 and place != 1
            for inst in label.insts:
                if inst.op.effects & SCC_IN and not has_scc:
                    raise VerifyError(f"{describe(inst)} reads SCC, which nothing in its label has set", inst)
                has_scc |= inst.op.effects & SCC_OUT != 0
                for operand in inst.uses:
                    # The end of a group may be there only to fill the operand.
                    for position, temp in enumerate(temps_in([operand])):
                        if temp not in defined and not position:
                            raise VerifyError(f"{describe(inst)} reads {temp} before anything defines it", inst)
                        if temp not in defined:
                            padding.add(temp)
                for temp in temps_in(inst.defs):
                    if temp in padding or temp in defined and (temp.bank == VECTOR or not may_set_masks):
                        raise VerifyError(f"{describe(inst)} defines {temp}, which was defined or read before", inst)
                    defined.add(temp)


def _check_named_registers(machine: MachineFunction, inst: MachineInst) -> None:
    """The allocator keeps clear only of those that a convention's moves name, and of the stack's."""
    op = inst.op
    if op is SPILL or op is RELOAD:
        raise VerifyError(f"{op.name} is for the allocator to add")
    if op.effects & VCC_IN and not temps_in(inst.uses[len(op.sources) :]):
        raise VerifyError(f"{describe(inst)} needs the mask for VCC as a last operand")
    if op in (CALL_SITE, RETURN, ASSEMBLY):
        return
    has_stack = machine.frame.moves_stack or not machine.is_entry
    for operand in inst.defs + inst.uses:
        code = -1 if isinstance(operand, Temp | Group) or operand.bank > VECTOR else operand.code
        if code >= 0 and machine.is_graphics and (LANE_SGPRS | machine.wide_vgprs) >> code & 1:
            continue
        if code == SCC or code >= VGPR or 0 <= code < TTMP and not (has_stack and code & ~1 == STACK_POINTER):
            raise VerifyError(f"{describe(inst)} names a register that is the allocator's: use inputs or outputs")


def _check_conventions(insts: list[Inst], is_first: bool) -> None:
    for at, inst in enumerate(insts):
        if inst.op is INPUTS and not (insts[at - 1].op in (CALL_SITE, ASSEMBLY) if at else is_first):
            raise VerifyError("inputs must start the function, or follow a call or assembly", inst)
        if inst.op is OUTPUTS and not any(
            after.op in (CALL_SITE, ASSEMBLY, RETURN) for after in insts[at + 1 : at + 2]
        ):
            raise VerifyError("outputs must come just before a call, assembly or a return", inst)
