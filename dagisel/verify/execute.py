"""Selects one node by one rule, allocates and encodes the instructions, and runs them in the simulator."""

from collections.abc import Callable
from typing import Final

import numpy as np

from dagisel.dag.graph import Dag
from dagisel.dag.node import Node
from dagisel.emit.program import Symbol
from dagisel.errors import EncodeError
from dagisel.ir.model import LOW_ONLY, UNIFORM
from dagisel.ir.types import I1
from dagisel.isa.decode import decode
from dagisel.isa.encode import encode
from dagisel.isa.inst import EXEC, NULL, VECTOR, VGPR, Inst, Operand, register
from dagisel.isa.limits import operand_fault
from dagisel.isa.table import LOAD, NEEDS_LANES, PERMLANE, SALU, STORE, VALU, WMMA
from dagisel.mir.model import INPUTS, OUTPUTS, Frame, MachineBlock, MachineFunction
from dagisel.passes.allocate.allocator import allocate_registers
from dagisel.passes.moves import lower_moves
from dagisel.rules.parse import Rule
from dagisel.rules.ruleset import Shape
from dagisel.select.matcher import Matcher
from dagisel.select.memory import give_fields
from dagisel.select.operands import Emitter
from dagisel.sim.access import compile_access, compile_scalar_load
from dagisel.sim.cross_lane import compile_lane_access
from dagisel.sim.memory import GlobalMemory, Region
from dagisel.sim.scalar import compile_scalar
from dagisel.sim.step import DX10_CLAMP, IEEE, Context
from dagisel.sim.vector import compile_vector
from dagisel.sim.wave import Wave, Workgroup
from dagisel.verify.meaning import NoMeaning

LANES: Final = 32
_WORD: Final = 0xFFFFFFFF
_JUNK: Final = 0xDEADBEEF
_NO_MEMORY: Final = Region("no memory", 0)


def _registers(parts: list[Operand], first: int = 0) -> list[Operand]:
    return [register(at + (VGPR if part.bank == VECTOR else 0)) for at, part in enumerate(parts, first)]


class Selected:
    """The code for `root`, whose `operands` arrive in registers. An access gives its instruction some `fields`.

    A `root` with a `carry` is that node's twin, and the rule is the carry's.
    """

    def __init__(
        self,
        dag: Dag,
        rule: Rule,
        root: Node,
        operands: list[Node],
        fields: dict[str, int] | None = None,
        carry: Node | None = None,
    ) -> None:
        self.root = root
        self.is_access = fields is not None
        self.subtarget = dag.subtarget
        machine = MachineFunction(Symbol("rule"), dag.function.convention, dag.subtarget, Frame(dag.function.is_entry))
        machine.blocks.append(MachineBlock(0, machine.label()))
        emitter = Emitter(machine, dag.function)
        arrival = emitter.add(INPUTS, [], [])
        arrival.moves = []
        self.inputs: list[tuple[Node, list[Operand]]] = []
        for node in operands:
            parts = emitter.parts(node)
            self.inputs.append((node, _registers(parts, len(arrival.defs))))
            arrival.defs += parts
            arrival.moves += self.inputs[-1][1]
        results = [emitter.part(root, 0)] if root.flags & LOW_ONLY else emitter.parts(root)
        results = [] if root.op.startswith("store") else results
        matcher, matched = Matcher(dag.rules, emitter), carry or root
        shared = matched.shape
        assert shared is not None
        matched.shape = Shape(shared.op, shared.type, shared.operand, shared.below)
        matched.shape.selections = [[(rule, rule.pattern)]] * 2
        if carry:
            matcher.carries[root] = carry
            emitter.parts(carry)
        matcher.select(root)
        if fields is not None:
            give_fields(emitter.unit.insts, fields, fields.get("offset", 0))
        self.outputs = emitter.add(OUTPUTS, [], results).moves = _registers(results)
        copies = [inst for copy in emitter.shared_copies[0] for inst in copy.insts]
        machine.blocks[0].labels[0].insts = [arrival, *copies, *emitter.unit.insts[1:]]
        machine.blocks[0].labels.append(machine.label())  # every block has a start and a body
        allocate_registers(machine, [])
        lower_moves(machine)
        self.steps = self._prepare(machine.labels[0].insts)

    def _prepare(self, insts: list[Inst]) -> list[Callable[[Wave], object]]:
        subtarget = self.subtarget
        denormals = subtarget.denormals_f16_f64 << 2 | subtarget.denormals_f32
        steps: list[Callable[[Wave], object]] = []
        for written in insts:
            op = written.op
            try:
                fault = operand_fault(written, subtarget.isa)
                inst, _ = decode(subtarget.isa, encode(written, subtarget.isa), 0, subtarget.wave_size)
            except EncodeError as error:
                fault = error.message
            if fault:
                raise ValueError(f"{op.name} cannot take these operands: {fault}")
            if op.name == "s_denorm_mode":
                denormals = inst.fields["simm16"]
                continue
            if op.name == "v_readfirstlane_b32":  # of an operand that belongs in an SGPR
                steps.append(compile_lane_access(inst))
                continue
            if op.effects & (NEEDS_LANES | PERMLANE | WMMA) or "dpp_ctrl" in inst.fields or "dpp8" in inst.fields:
                raise NoMeaning(op.name)
            is_float = op.unit == SALU and (op.name.endswith(("f16", "f32")) or op.name.startswith("s_cvt"))
            clamp = DX10_CLAMP * ("clamps_nans" in subtarget.features)
            context = Context(subtarget.isa, subtarget.wave_size, denormals << 4 | clamp | IEEE)
            if op.effects & (LOAD | STORE):
                if not self.is_access:
                    raise NoMeaning(op.name)
                steps.append((compile_scalar_load if op.format == "SMEM" else compile_access)(inst, context))
                continue
            step = compile_vector(inst, context) if op.unit == VALU or is_float else compile_scalar(inst)
            if step is None:
                raise NoMeaning(op.name)
            steps.append(step)
        return steps

    def run(self, samples: list[dict[Node, int]]) -> list[int]:
        """The result for each sample. Vector code takes a sample in each lane."""
        size = 1 if self.root.level == UNIFORM else LANES
        with np.errstate(all="ignore"):
            return [bits for at in range(0, len(samples), size) for bits in self.run_wave(samples[at : at + size])]

    def run_wave(self, samples: list[dict[Node, int]], state: Wave | None = None) -> list[int]:
        size = self.subtarget.wave_size
        state = state or Wave(Workgroup((0, 0, 0), 1, GlobalMemory(), _NO_MEMORY), 0, size, _NO_MEMORY, False)
        scalars = state.s
        scalars[NULL], scalars[EXEC], scalars[EXEC + 1] = 0, _WORD, _WORD * (size == 64)
        state.sync_exec()
        lanes = (samples * size)[:size]
        for node, registers in self.inputs:
            mask = sum(sample[node] << lane for lane, sample in enumerate(lanes))
            if node.type is I1 and node.level == UNIFORM:
                mask = -lanes[0][node]
            above = _JUNK << node.type.bits  # the rest of a 16-bit value's register is arbitrary
            for at, place in enumerate(registers):
                words = [(mask if node.type is I1 else sample[node] | above) >> 32 * at & _WORD for sample in lanes]
                if place.bank == VECTOR:
                    state.v[place.code - VGPR] = np.array(words, np.uint32)
                else:
                    scalars[place.code] = words[0]
        for step in self.steps:
            step(state)
        rows = [
            state.v[place.code - VGPR].tolist() if place.bank == VECTOR else [int(scalars[place.code])] * size
            for place in self.outputs
        ]
        results = [sum(row[lane] << 32 * at for at, row in enumerate(rows)) for lane in range(len(samples))]
        if self.root.type is not I1:
            return [bits & self.root.type.mask for bits in results]
        if self.root.level == UNIFORM:  # anything but 0 and all ones is wrong
            return [1 if results[0] == (1 << size) - 1 else results[0] << 1]
        return [mask >> lane & 1 for lane, mask in enumerate(results)]
