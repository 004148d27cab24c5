"""Turns a function's DAG into machine code, from its last node to its first.

Users come before definitions, so a node that a user's rule has folded is never asked for, and makes no code. The
instructions come out in the order of their nodes, with plain accesses and with branch pseudo-instructions.
"""

from typing import Final

from dagisel.dag.graph import Dag
from dagisel.dag.node import NO_PARTS, Node, register_of
from dagisel.dag.payloads import MachineOp, Transfer
from dagisel.host import NO_FORK
from dagisel.ir.debug import debug_info
from dagisel.ir.model import UNIFORM, Block, Global, Module, Value
from dagisel.ir.types import I1
from dagisel.isa.constants import word
from dagisel.isa.inst import SCALAR, VECTOR, VGPR, Address, Inst, Operand, register
from dagisel.isa.table import ATOMIC, LOAD, STORE
from dagisel.lower.memory.pointers import is_preemptible
from dagisel.mir.abi import SCRATCH_SGPRS
from dagisel.mir.access import Access
from dagisel.mir.location import Location, SourcePoints
from dagisel.mir.model import (
    CALL_SITE,
    FENCE,
    GLUED,
    INPUTS,
    ORDERED,
    OUTPUTS,
    RETURN,
    TRAP,
    MachineBlock,
    MachineFunction,
    MachineInst,
    Temp,
    keeps_order,
    temps_in,
)
from dagisel.select.control import select_branch, select_edges
from dagisel.select.matcher import Matcher
from dagisel.select.memory import select_access
from dagisel.select.operands import Emitter, SharedCopy, Unit
from dagisel.select.relative import select_relative

_ACCESSES: Final = frozenset(("load", "store", "atomic"))
_MADE_ELSEWHERE: Final = frozenset(("phi", "input", "ret"))


class Record:
    """What selection did, for the views."""

    def __init__(self) -> None:
        self.nodes: dict[Inst, Node] = {}  # that each instruction was made for


def select_function(dag: Dag, machine: MachineFunction, module: Module, record: Record | None = None) -> None:
    """Fills a function that has no code yet."""
    for block in dag.function.blocks:
        code = MachineBlock(block.index, machine.label())
        machine.label_names[code.labels[0]] = block.name
        if block.loop is not None and block.loop.header is block:
            code.loop_last = block.loop.last
        machine.blocks.append(code)
    selector = _Selector(dag, machine, module, record)
    for block in reversed(dag.function.blocks):
        selector.block(block, machine.blocks[block.index])


def _place(copy: SharedCopy, block: int, insts: list[Inst]) -> None:
    if copy.block == block and not copy.is_placed:
        insts += copy.insts
        copy.is_placed = True


class _Selector:
    def __init__(self, dag: Dag, machine: MachineFunction, module: Module, record: Record | None) -> None:
        self.dag = dag
        self.module = module
        self.record = record
        self.emitter = Emitter(machine, dag.function)
        self.matcher = Matcher(dag.rules, self.emitter, dag.twins)
        self.matcher.chooser.sieve = dag.sieve
        self.roots = set(dag.roots)
        debug = debug_info(module, dag.function) if "!dbg" in dag.function.metadata else None
        machine.source = debug.frame if debug else None
        self.source_points: SourcePoints | None = debug.point if debug else None
        self._locations: dict[Value, Location] = {}

    def block(self, block: Block, code: MachineBlock) -> None:
        emitter = self.emitter
        nodes = [node for node in self.dag.nodes[block.index] if node.uses]
        emitter.block_index = block.index
        ending = self._ending(block, code, nodes[-1] if nodes and nodes[-1].op == "ret" else None)
        units = self._units(nodes)
        if block.phis:
            parts = [part for node in nodes if node.op == "phi" for part in emitter.parts(node)]
            code.phis = temps_in(parts)
        if not block.index:
            emitter.unit = Unit()
            self._inputs([node for node in nodes if node.op == "input"])
            units.insert(0, emitter.unit)
        insts = code.labels[0].insts
        for unit in units:
            for copy in unit.copies:
                _place(copy, block.index, insts)
            insts += unit.insts
        for copy in emitter.shared_copies[block.index]:
            _place(copy, block.index, insts)
        insts += ending

    def _location(self, source: Value) -> Location:
        location = self._locations.get(source)
        if location is None:
            location = self._locations[source] = Location(source.name, source.ordinal, self.source_points)
        return location

    def _describe(self, unit: Unit, source: Value, node: Node | None) -> None:
        """Gives a unit's instructions their location, reason and memory operand, and glues them together."""
        location = self._location(source)
        reason = node.rule.name if node is not None and node.rule is not None else ""
        access = node.detail if node is not None and isinstance(node.detail, Access) else None
        glue = 0
        for inst in unit.insts:
            inst.location, inst.reason = location, reason
            inst.flags |= glue
            glue = GLUED
            if access is not None and (inst.op.effects & (LOAD | STORE | ATOMIC) or inst.op is FENCE):
                inst.access = access
        if (
            access is None
            and node is not None
            and not node.is_pure
            and node in self.roots
            and unit.insts
            and not any(map(keeps_order, unit.insts))
        ):
            unit.insts[-1].flags |= ORDERED
        for copy in unit.copies:
            for at, inst in enumerate(copy.insts):
                inst.location = location
                inst.flags |= GLUED if at else 0
        if self.record is not None and node is not None:
            for insts in [unit.insts, *[copy.insts for copy in unit.copies]]:
                self.record.nodes.update(dict.fromkeys(insts, node))

    def _ending(self, block: Block, code: MachineBlock, ret: Node | None) -> list[MachineInst]:
        emitter, source = self.emitter, block.insts[-1]
        before = emitter.unit = Unit()
        if not block.succs:
            if ret is not None:
                self._return(ret)
            self._describe(before, source, ret)
            return before.insts
        edges = select_edges(self.dag, self.matcher, block)
        test = emitter.unit = Unit()
        leaving = [*edges, select_branch(self.dag, self.matcher, block, code)]
        self._describe(before, source, None)
        condition = self.dag.conditions.get(block)
        self._describe(test, condition.source if condition else source, None)
        if condition is not None and condition.rule is not None:
            for inst in test.insts:
                inst.reason = condition.rule.name
        for inst in leaving:
            inst.location = self._location(source)
        return before.insts + test.insts + leaving

    def _units(self, nodes: list[Node]) -> list[Unit]:
        emitter = self.emitter
        units = []
        if self.matcher.has_dpp:
            self._note_last_kill(nodes)
        for node in reversed(nodes):
            op = node.op
            if node.parts is NO_PARTS and (node.is_pure or node not in self.roots) or op in _MADE_ELSEWHERE:
                continue
            unit = emitter.unit = Unit()
            if op in _ACCESSES:
                select_access(self.matcher, node)
            elif node.shape is not None:
                self.matcher.select(node)
            else:
                self._special(node)
            self._describe(unit, node.source, node)
            units.append(unit)
        units.reverse()
        return units

    def _note_last_kill(self, nodes: list[Node]) -> None:
        kills = [at for at, node in enumerate(nodes) if node.op == "lanes" and node in self.roots]
        self.matcher.before_kill = set(nodes[: max(kills, default=0)])

    def _special(self, node: Node) -> None:
        emitter, op, detail = self.emitter, node.op, node.detail
        isa = emitter.isa
        if isinstance(detail, MachineOp) and op == "relative":
            select_relative(emitter, node, isa[detail.name])
        elif isinstance(detail, MachineOp) and op == "lanes":
            with NO_FORK:
                from dagisel.select.lanes import select_lanes

            select_lanes(emitter, node, detail)
            if self.matcher.has_dpp and node in self.roots:
                nodes = self.dag.nodes[node.block.index]
                self._note_last_kill(nodes[: nodes.index(node)])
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
                distance = Address(detail.name, at == 1, is_preemptible(detail, emitter.subtarget))
                emitter.add(isa[name], [emitter.part(node, at)], [half, distance])
        elif op == "call":
            self._call(node)
        elif op == "set_register":
            emitter.move(register(register_of(node)), emitter.part(node.args[0], 0))
        elif op == "fence":
            emitter.add(FENCE, [], [])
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
        targets = [register(code) for code in codes]
        if targets:
            emitter.add(OUTPUTS, [], sources).moves = targets
        return targets

    def _receive(self, parts: list[tuple[Operand | None, int]]) -> None:
        wanted = [(part, code) for part, code in parts if isinstance(part, Temp)]
        if wanted:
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
        registers = self._outputs([emitter.part(arg, 0) for arg in node.args], transfer.registers)
        emitter.add(RETURN, [], list(registers))
