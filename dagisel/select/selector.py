"""Turns a function's DAG into machine code, from its last node to its first.

Users come before definitions, so a node that a user's rule has folded is never asked for, and makes no code.
"""

from typing import Final

from dagisel.dag.graph import Dag
from dagisel.dag.node import NO_PARTS, Node, access_of, register_of
from dagisel.host import NO_FORK
from dagisel.ir.model import UNIFORM, Block, Global
from dagisel.ir.types import I1
from dagisel.isa.constants import word
from dagisel.isa.inst import SCALAR, VECTOR, VGPR, Address, Label, Operand, register
from dagisel.lower.calls import Transfer
from dagisel.lower.context import MachineOp
from dagisel.lower.pointers import is_preemptible
from dagisel.mir.abi import SCRATCH_SGPRS
from dagisel.mir.access import Access
from dagisel.mir.model import (
    CALL_SITE,
    EDGE,
    INPUTS,
    OUTPUTS,
    RETURN,
    TRAP,
    Frame,
    MachineBlock,
    MachineFunction,
    MachineInst,
    Temp,
)
from dagisel.select.control import Control
from dagisel.select.halves import Halves
from dagisel.select.matcher import Matcher
from dagisel.select.memory import select_access
from dagisel.select.merge import Merged, merge_accesses
from dagisel.select.operands import Emitter, Unit
from dagisel.select.relative import select_relative
from dagisel.select.schedule import Surroundings, connect, in_source_order, order_around_mode, schedule
from dagisel.select.sink import sink_nodes

_ACCESSES: Final = frozenset(("load", "store", "atomic", "fence"))
_MADE_ELSEWHERE: Final = frozenset(("phi", "input", "ret"))


def select_function(dag: Dag, frame: Frame) -> MachineFunction:
    machine = MachineFunction(dag.function, dag.subtarget, frame)
    for block in dag.function.blocks:
        code = MachineBlock(block.index, machine.label())
        code.succs = [successor.index for successor in block.succs]
        if block.loop is not None:
            code.loop_last = block.loop.last if block.loop.header is block else -1
        machine.blocks.append(code)
    if dag.function.loops and dag.subtarget.enabled("sink"):
        sink_nodes(dag)
    selector = _Selector(dag, machine)
    for block in reversed(dag.function.blocks):
        selector.block(block, machine.blocks[block.index])
    return machine


def _step_phis_last(units: list[Unit], tail: list[Label]) -> None:
    """A phi's next value can take its register only once the other readers of the phi are done."""
    needed = {earlier for unit in units for earlier in unit.after}
    steps: dict[Operand, Unit] = {}
    for label in tail:
        for inst in label.insts:
            if isinstance(inst, MachineInst) and inst.op is EDGE:
                for phi, source in zip(inst.moves, inst.uses, strict=False):
                    if isinstance(source, Temp) and isinstance(source.unit, Unit) and source.unit not in needed:
                        steps[phi] = source.unit
    last = set(steps.values())
    scalar_steps = {unit for phi, unit in steps.items() if phi.bank == SCALAR}
    for unit in units:
        for temp in unit.inputs:
            # Between two steps, only a vector one goes before a scalar one, so that no cycle can form.
            if temp in steps and (unit not in last or temp.bank == SCALAR and unit not in scalar_steps):
                steps[temp].after.append(unit)


class _Selector:
    def __init__(self, dag: Dag, machine: MachineFunction) -> None:
        self.dag = dag
        self.machine = machine
        self.emitter = Emitter(machine)
        self.matcher = Matcher(dag.rules, self.emitter)
        self.control = Control(dag, self.emitter, self.matcher)
        self.roots = set(dag.roots)
        self.merging = dag.subtarget.enabled("merge-accesses")
        self.scheduling = dag.subtarget.enabled("schedule")

    def block(self, block: Block, code: MachineBlock) -> None:
        emitter = self.emitter
        nodes = [node for node in self.dag.nodes[block.index] if node.uses]
        emitter.block_index = block.index
        emitter.origin = self.dag.conditions.get(block)
        tail = list(self.control.block_end(block))
        if nodes and nodes[-1].op == "ret":
            self._return(nodes[-1])
        loop = block.loop
        is_hot = loop is not None or not self.dag.function.loops
        around = Surroundings(self.machine.temp_count, emitter.outstanding, loop.first if loop else -1, is_hot)
        accesses = [node for node in nodes if node.op == "load" or node.op == "store"]
        merging = self.merging and len(accesses) > 1
        merged = merge_accesses(accesses, self.dag.subtarget) if merging else {}
        has_halves = merging and any(access_of(node).size == 2 for node in accesses)
        units = (
            self._units(nodes, merged, Halves(emitter, nodes) if has_halves else None) + emitter.copy_units[block.index]
        )
        connect(units, loop is not None)
        if self.dag.subtarget.mode_varies:
            order_around_mode(units)
        if loop is not None and loop.last == block.index and self.scheduling:
            _step_phis_last(units, tail)
        order = schedule(units, around, self.dag.subtarget) if self.scheduling else in_source_order(units)
        body = self.machine.label()
        code.phis = self.control.phis_of(block) if block.phis else []
        emitter.outstanding -= sum(phi.bank for phi in code.phis)
        emitter.origin = None
        self.control.block_start(block, code)
        if not block.index:
            self._inputs([node for node in nodes if node.op == "input"])
        body.insts = [inst for unit in order for inst in unit.insts]
        code.tail_start = len(code.labels) + 1
        code.labels += [body, *tail]

    def _units(self, nodes: list[Node], merged: dict[Node, Merged | None], halves: Halves | None) -> list[Unit]:
        emitter = self.emitter
        units = []
        ordered: dict[Node, Unit] = {}
        for node in reversed(nodes):
            op = node.op
            group = None
            if node in merged:
                group = merged[node]
                if group is None:
                    continue
            elif node.parts is NO_PARTS and node not in self.roots or op in _MADE_ELSEWHERE:
                continue
            unit = emitter.unit = Unit()
            emitter.origin = node
            made = node
            if halves is not None and node in halves.nodes:
                made = halves.select(node)
            elif node.shape is not None:
                if not (op == "ashr" and self._extends_load(node)):
                    self.matcher.select(node)
            elif op in _ACCESSES:
                select_access(emitter, node, group)
            else:
                self._special(node)
            units.append(unit)
            for member in group.members if group else (node,):
                for part in member.parts:
                    emitter.outstanding -= part is not None and part.bank == VECTOR
                if made.op == "load" or member in self.roots:
                    ordered[member if group else made] = unit
                    unit.is_root = member in self.roots
                    unit.is_load = not unit.is_root
        for node, unit in ordered.items():
            unit.after += [ordered[earlier] for earlier in node.chain if ordered.get(earlier, unit) is not unit]
        return units[::-1]

    def _extends_load(self, node: Node) -> bool:
        """A narrow load whose only use is to be sign-extended does that itself."""
        shifted = node.args[0]
        if shifted.op != "shl" or shifted.uses > 1 or shifted.args[1] is not node.args[1]:
            return False
        load = shifted.args[0]
        access = load.detail
        if load.op != "load" or load.uses > 1 or load.parts or not isinstance(access, Access) or access.operation:
            return False
        if access.size > 2 or node.args[1].bits != 32 - 8 * access.size or load.block is not node.block:
            return False
        access_of(load).signed = True
        load.parts, node.parts = node.parts, NO_PARTS
        return True

    def _special(self, node: Node) -> None:
        emitter, op, detail = self.emitter, node.op, node.detail
        isa = emitter.isa
        if isinstance(detail, MachineOp) and op == "relative":
            select_relative(emitter, node, isa[detail.name])
        elif isinstance(detail, MachineOp):
            sources = [emitter.parts(arg) for arg in node.args]
            emitter.emit(isa[detail.name], sources, [emitter.results(node)], detail.fields)
        elif op == "leave" and node.args[0].type is I1:
            emitter.emit(isa["v_cndmask_b32"], [[word(0)], [word(1)], emitter.parts(node.args[0])], [node.parts])
        elif op in ("leave", "scalar"):
            for at, part in enumerate(node.parts):
                if part is not None:
                    emitter.move(part, emitter.part(node.args[0], at))
        elif isinstance(detail, Global):
            low, high = emitter.emit(isa["s_getpc_b64"], [], [])[0]
            if "pc_extension_hazard" in emitter.subtarget.features:
                high = emitter.emit(isa["s_sext_i32_i16"], [[high]], [])[0][0]
            for at, (name, half) in enumerate((("s_add_u32", low), ("s_addc_u32", high))):
                distance = Address(detail.name, at == 1, is_preemptible(detail))
                emitter.add(isa[name], [emitter.part(node, at)], [half, distance])
        elif op == "call":
            self._call(node)
        elif op == "set_register":
            emitter.move(register(register_of(node)), emitter.part(node.args[0], 0))
        elif op == "trap":
            emitter.add(TRAP, [], [])
        elif op == "asm":
            with NO_FORK:
                from dagisel.inline_asm.select import select_assembly

            select_assembly(emitter, node)
        else:
            assert op == "token", op

    def _outputs(self, values: list[Operand], codes: list[int]) -> list[Operand]:
        """Moves values to the registers that a convention gives them."""
        emitter = self.emitter
        sources = [
            emitter.fresh_copy(value, SCALAR) if value.bank == VECTOR and code < VGPR else value
            for value, code in zip(values, codes, strict=True)
        ]
        for source, code in zip(sources, codes, strict=True):
            if isinstance(source, Temp) and source.bank == (code >= VGPR) and code != SCRATCH_SGPRS:
                source.hint = code
        targets = emitter.add(OUTPUTS, [], sources).moves = [register(code) for code in codes]
        return targets

    def _receive(self, parts: list[tuple[Operand | None, int]]) -> None:
        wanted = [(part, code) for part, code in parts if isinstance(part, Temp)]
        for temp, code in wanted:
            temp.hint = code
        self.emitter.add(INPUTS, [temp for temp, _ in wanted], []).moves = [register(code) for _, code in wanted]

    def _inputs(self, nodes: list[Node]) -> None:
        self._receive([(part, register_of(node) + at) for node in nodes for at, part in enumerate(node.parts)])

    def _call(self, node: Node) -> None:
        emitter, transfer = self.emitter, node.detail
        assert isinstance(transfer, Transfer)
        values = [part for arg in node.args for part in emitter.parts(arg)]
        registers = self._outputs(values, [*transfer.registers, SCRATCH_SGPRS, SCRATCH_SGPRS + 1])
        emitter.add(CALL_SITE, [register(VGPR + at) for at in range(transfer.results)], list(registers))
        self._receive([(part, VGPR + at) for at, part in enumerate(node.parts)])

    def _return(self, node: Node) -> None:
        emitter, transfer = self.emitter, node.detail
        assert isinstance(transfer, Transfer) and node.level == UNIFORM
        emitter.origin = node
        registers = self._outputs([emitter.part(arg, 0) for arg in node.args], transfer.registers)
        emitter.add(RETURN, [], list(registers))
