"""Describes a function's machine code, before allocation, as vertices that know their nodes."""

from collections import Counter
from itertools import groupby
from typing import NamedTuple

from dagisel.dag.declined import matched_order, place_of
from dagisel.dag.node import Node
from dagisel.dag.text import printable
from dagisel.ir.model import DIVERGENT, UNIFORM, Block
from dagisel.ir.types import I1, VOID
from dagisel.isa.inst import Inst, Operand
from dagisel.mir.blocks import tail_start
from dagisel.mir.forms import VIRTUAL
from dagisel.mir.model import GLUED, MachineBlock, MachineInst, temps_in
from dagisel.mir.printer import Printer
from dagisel.pipeline import Job
from dagisel.rules.operations import FREE
from dagisel.rules.parse import OPERATION, Term
from dagisel.views.lanes import mode_note
from dagisel.views.names import NO_KEY, Names, key_of
from dagisel.views.nodes import LEVELS, keys_by_node, live_chain, memory_text, new_vertex, node_of, values_of
from dagisel.views.vertex import Vertex


class Run(NamedTuple):
    """Neighbouring instructions that one node, or a block's start or branch, became."""

    vertex: Vertex
    node: Node | None
    insts: list[MachineInst]


class Selection:
    def __init__(self, job: Job, names: Names) -> None:
        self.job = job
        self.names = names
        self.dag = job.context.dag
        self.runs: list[Run] = []
        self.runs_of: dict[Node, list[Run]] = {}
        self.branches: dict[Block, list[Run]] = {}
        self.merged_into = self.dag.merged_into
        self._merged_counts = Counter(self.merged_into.values())
        self.folded_into: dict[Node, list[Run]] = {}
        self._keys = keys_by_node(self.dag)
        assert job.selection is not None
        self._record = job.selection
        self._printer = Printer(job.machine, VIRTUAL)
        blocks = job.function.blocks
        rest, starts = iter(blocks), [0]
        self._printer.block_names = []
        for code in job.machine.blocks:  # one with no name is the rest of a block that lanes leave in the middle of
            head = job.machine.label_names.get(code.labels[0])
            starts.append(starts[-1] if head is None else next(block.index for block in rest if block.name == head))
            self._printer.block_names.append(names.block(blocks[starts[-1]]) + f".{code.index}" * (head is None))
        self._printer.names.update(
            {code.labels[0]: self._printer.block_names[code.index] for code in job.machine.blocks}
        )
        self._definers: dict[Operand, int] = {}
        for code, start, end in zip(job.machine.blocks, starts[1:], [*starts[2:], len(blocks)], strict=True):
            first = len(self.runs)
            self._add_block(code, blocks[start], blocks[end - 1] if end > start else None)
            for run in self.runs[first:]:
                run.vertex.block = self._printer.block_names[code.index]
        self._find_folded()
        self._connect()
        self._add_keys()
        self.vertices = [run.vertex for run in self.runs]

    def _add_block(self, code: MachineBlock, block: Block, last: Block | None) -> None:
        """The guards pass may have joined all the blocks up to `last` in one. With no `last`, the block goes on."""
        is_named = code.labels[0] in self.job.machine.label_names
        nodes = [node for node in self.dag.nodes[block.index] if node.uses and is_named]
        for phi in nodes:
            temps = [part for part in phi.parts if part is not None] if phi.op == "phi" else []
            if temps:
                vertex = self._add(block, phi, [], "phi").vertex
                vertex.text = [f"{', '.join(map(repr, temps))} = phi"]
                vertex.result = repr(temps[0])
                self._definers.update(dict.fromkeys(temps, vertex.id))
        labels = [[inst for inst in label.insts if isinstance(inst, MachineInst)] for label in code.labels]
        if len(labels) == 1:
            start = tail_start(code.labels[0].insts)
            labels = [[], labels[0][:start], labels[0][start:]]
        body = labels[0] + labels[1]
        owners = self._owners(body)
        for node, group in groupby(body, owners.get):
            self._add(block, node, list(group))
        if tail := [inst for insts in labels[2:] for inst in insts]:
            run = self._add(block, None, tail)
            starts = {label.insts[0]: label for label in code.labels[3:] if label.insts}
            run.vertex.text = []
            for inst in tail:
                if inst in starts and any(other.target is starts[inst] for other in tail):
                    run.vertex.text.append(f"{self._printer.names[starts[inst]]}:")
                run.vertex.text.append(self._printer.instruction(inst, code))
            if last is None:
                return
            key = key_of(last.insts[-1])
            run.vertex.name, run.vertex.line = self.names.short(key), self.names.line(key)
            run.vertex.keys = {key} - {NO_KEY}
            if last in self.dag.conditions:
                run.vertex.level = LEVELS[DIVERGENT if last.diverges else UNIFORM]
            self.branches.setdefault(last, []).append(run)

    def _owners(self, insts: list[MachineInst]) -> dict[MachineInst, Node]:
        """What a later pass glued to a node's instructions is that node's too."""
        runs: list[list[MachineInst]] = []
        for inst in insts:
            runs += [] if inst.flags & GLUED and runs else [[]]
            runs[-1].append(inst)
        nodes = self._record.nodes
        return {inst: nodes[known] for run in runs for known in run if known in nodes for inst in run}

    def _add(self, block: Block, node: Node | None, insts: list[MachineInst], op: str = "") -> Run:
        number, op = len(self.runs), op or insts[0].op.name
        if node is None:
            vertex = Vertex(number, self.names.block(block), op)
        else:
            vertex = new_vertex(number, block, op, node.source, self.names)
            vertex.keys |= self._keys.get(node, set())
            if node.type is not VOID:
                vertex.type, vertex.level = printable(node.type.name), LEVELS[node.level]
            # A copy of an operand carries the origin of the first node that asked for it.
            if not all(inst.op.name in ("v_mov_b32", "s_mov_b32") for inst in insts) or _defines(insts, node):
                vertex.memory = memory_text(node, self._merged_counts[node])
                if node.rule is not None:
                    vertex.rule, vertex.rule_place = node.rule.name, place_of(node.rule)
            elif insts:
                vertex.type = vertex.level = ""
        vertex.text = [self._printer.instruction(inst) for inst in insts]
        notes = [mode_note(self.job.machine.lane_causes.get(inst), self._name) for inst in reversed(insts)]
        vertex.lanes = next(filter(None, notes), "")
        vertex.instructions = [inst.op.name for inst in insts]
        defined = [temp for inst in insts for temp in temps_in(inst.defs)]
        self._definers.update(dict.fromkeys(defined, number))
        vertex.result = repr(defined[-1]) if defined else ""
        self.runs.append(run := Run(vertex, node, insts))
        if node is not None:
            self.runs_of.setdefault(node, []).append(run)
        return run

    def _name(self, inst: Inst) -> str:
        location = inst.location if isinstance(inst, MachineInst) else None
        return self.names.short(location.ordinal) if location is not None else inst.op.name

    def _is_left_to_branch(self, node: Node) -> bool:
        return node not in self.runs_of and node.op not in ("const", "input")

    def _find_folded(self) -> None:
        """Users come first, so each node knows where its own work is done before its operands ask."""
        for block in reversed(self.job.function.blocks):
            condition = self.dag.conditions.get(block)
            tests = [condition] if condition is not None and self._is_left_to_branch(condition) else []
            for test in tests:  # a branch may make its comparisons itself, one after another
                self.folded_into.setdefault(test, []).extend(self.branches.get(block, []))
                terms = [arg for arg in test.args if arg.type is I1 and self._is_left_to_branch(arg)]
                tests += terms
                if test.rule is None or terms:
                    continue
                for run in self.branches.get(block, ()):
                    run.vertex.rule, run.vertex.rule_place = test.rule.name, place_of(test.rule)
            for node in reversed(self.dag.nodes[block.index]):
                runs = self.runs_of.get(node) or self.folded_into.get(node)
                if not runs or node.rule is None:
                    continue
                order = matched_order(node.rule, node, self.job.subtarget)
                inner = _inner_nodes(order, node) if order else []
                for user in [node, *inner]:  # modifiers, and comparisons that are made again for SCC
                    inner += [arg for arg in user.args if not arg.parts and (arg.rule or arg.op in ("fneg", "fabs"))]
                for folded in dict.fromkeys(inner):
                    self.folded_into.setdefault(folded, []).extend(runs)

    def _connect(self) -> None:
        homes = {node: runs[-1].vertex.id for node, runs in self.runs_of.items()}
        homes |= {member: homes[node] for member, node in self.merged_into.items() if node in homes}
        for vertex, _, insts in self.runs:
            for inst in insts:
                sources = [self._definers.get(temp, vertex.id) for temp in temps_in(inst.uses)]
                vertex.operands += [source for source in sources if source < vertex.id]
                self._definers.update(dict.fromkeys(temps_in(inst.defs), vertex.id))  # a lane mask may be set again
                if inst.op.name == "edge":
                    for phi, value in zip(inst.moves, inst.uses):
                        if phi in self._definers and value in self._definers:
                            self.runs[self._definers[phi]].vertex.incoming.append(self._definers[value])
        for node, home in homes.items():
            self.runs[home].vertex.chain += [homes[early] for early in live_chain(node, homes) if homes[early] != home]

    def _add_keys(self) -> None:
        for node, runs in self.folded_into.items():
            for run in runs:
                run.vertex.keys |= self._keys.get(node, set())
        for member, node in self.merged_into.items():
            for run in self.runs_of.get(node, ()):
                run.vertex.keys |= self._keys.get(member, {key_of(member.source)} - {NO_KEY})
        shown = {key for run in self.runs for key in run.vertex.keys} | {NO_KEY}
        for value in values_of(self.job.function):
            if key_of(value) not in shown and (held := node_of(value)) is not None and held.uses:
                for holder in holders(held):
                    for run in self.runs_of.get(self.merged_into.get(holder, holder), ()):
                        run.vertex.keys.add(key_of(value))


def holders(node: Node) -> list[Node]:
    """The nodes whose registers a node names: itself, unless it is free."""
    if node.op not in FREE:
        return [] if node.op == "const" else [node]
    return list(dict.fromkeys(holder for arg in node.args for holder in holders(arg)))


def _defines(insts: list[MachineInst], node: Node) -> bool:
    return any(temp in node.parts for inst in insts for temp in temps_in(inst.defs))


def _inner_nodes(pattern: Term, node: Node) -> list[Node]:
    pairs = [(term, arg) for term, arg in zip(pattern.args, node.args, strict=True) if term.kind == OPERATION]
    return [inner for term, arg in pairs for inner in (arg, *_inner_nodes(term, arg))]
