"""The instructions of a loaded code object, each prepared when a wave first reaches it."""

from functools import cache

from dagisel.errors import DecodeError
from dagisel.isa.decode import decode
from dagisel.isa.inst import M0, VGPR, Inst, register
from dagisel.isa.printer import format_inst
from dagisel.isa.table import EXPORT, LDS, LDS_DIRECT, PERMLANE, SALU, SMEM, VALU, VMEM, WMMA, InstructionSet
from dagisel.loader.code_object import CodeObject
from dagisel.sim import cross_lane
from dagisel.sim.access import compile_access, compile_scalar_load
from dagisel.sim.control import NO_EFFECT, compile_control
from dagisel.sim.fault import Fault
from dagisel.sim.images import compile_image
from dagisel.sim.loading import load_image
from dagisel.sim.matrix import compile_matrix
from dagisel.sim.memory import GlobalMemory
from dagisel.sim.pending import EXPORTS
from dagisel.sim.pixels import compile_attribute_load, compile_export
from dagisel.sim.scalar import compile_scalar
from dagisel.sim.step import Act, Context, Step
from dagisel.sim.vector import compile_vector
from dagisel.sim.wave import Wave
from dagisel.target.chips import MAX_SGPRS, Chip


@cache
def _hardware_instructions(chip: Chip) -> InstructionSet:
    """Every chip runs the instructions on register halves, even where LLVM emits them only on request."""
    return InstructionSet(Chip(chip.row, chip.features | {"true16"}))


class Program:
    def __init__(self, code: CodeObject, wave_size: int, vgprs: int, memory: GlobalMemory) -> None:
        self.code = code
        self.isa = _hardware_instructions(code.chip)
        self.wave_size = wave_size
        self.vgprs = vgprs
        self.epilogue = -1  # where a shader that returns values ends, and a driver's code would go on
        self.base = load_image(code, memory)
        self._steps: dict[int, dict[int, Step]] = {}

    def steps(self, mode: int) -> dict[int, Step]:
        """The instructions prepared so far for one value of the MODE register, by address."""
        return self._steps.setdefault(mode, {})

    def prepare(self, address: int, mode: int) -> Step:
        step = self.decode(address)
        highest = max(step.v_reads + step.v_writes, default=0)
        if highest >= self.vgprs:
            raise Fault(f"v{highest} is beyond the {self.vgprs} VGPRs that the descriptor asks for")
        self.compile(step, Context(self.isa, self.wave_size, mode))
        self.steps(mode)[address] = step
        return step

    def describe(self, address: int) -> str:
        """Where an instruction is, and its text."""
        offset = address - self.base
        function = next((f for f in reversed(self.code.functions) if 0 <= offset - f.value < f.size), None)
        place = f"{function.name}+{offset - function.value:#x}" if function else f"address {address:#x}"
        try:
            return f"{place}: {format_inst(self.decode(address).inst, self.isa)}"
        except Fault:
            return place

    def decode(self, address: int) -> Step:
        """The instruction at an address, not yet ready to run."""
        if address == self.epilogue:
            return Step(Inst(self.isa["s_endpgm"], [], []), address, 0, self.wave_size)
        offset = address - self.base
        section = next((s for s in self.code.sections if s.is_code and 0 <= offset - s.address < len(s.data)), None)
        if section is None or address % 4:
            raise Fault("there is no code here")
        try:
            inst, size = decode(self.isa, section.data, offset - section.address, self.wave_size)
        except DecodeError as error:
            raise Fault(error.message) from None
        return Step(inst, address, size, self.wave_size)

    def compile(self, step: Step, context: Context) -> None:
        inst = step.inst
        op = inst.op
        if op.name in NO_EFFECT:
            return
        if "movrel" in op.name or "swaprel" in op.name:
            step.act = self._compile_indexed(step, context)
        elif op.unit == VALU:
            _compile_valu(step, context)
        elif op.name in cross_lane.CROSSBAR:
            step.act = cross_lane.compile_crossbar(inst, context)
        elif op.is_image or "bvh_stack" in op.name:
            step.act = compile_image(step, context)
        elif op.unit in (EXPORT, LDS_DIRECT):
            step.act = compile_export(inst) if op.unit == EXPORT else compile_attribute_load(inst)
        elif op.unit in (LDS, VMEM):
            step.act = compile_access(inst, context)
        elif op.unit == SMEM:
            step.act = compile_scalar_load(inst, context)
        elif op.unit == SALU and op.name.endswith(("f16", "f32")) or op.name.startswith("s_cvt"):
            step.execute = compile_vector(inst, context)
        elif execute := compile_scalar(inst):
            step.execute = execute
        else:
            step.act = compile_control(step, context)

    def _compile_indexed(self, step: Step, context: Context) -> Act:
        """A move whose registers M0 shifts is a plain move for each value of M0."""
        inst = step.inst
        name, (result,), (source,) = inst.op.name, inst.defs, inst.uses
        kind = name.split("_")[1]
        plain = self.isa["v_swap_b32" if kind == "swaprel" else f"{name[0]}_mov{name[-4:]}"]
        first, count = (VGPR, self.vgprs) if name[0] == "v" else (0, MAX_SGPRS)
        moves: dict[int, Step] = {}

        def resolve(m0: int) -> Step:
            from_by, to_by = (m0 & 1023, m0 >> 16 & 1023) if "_2_" in name or kind == "swaprel" else (m0, m0)
            origin, target = source, result.code + (0 if kind == "movrels" else to_by)
            if kind != "movreld":  # out of range, a read gets the first register and a write is dropped
                code = source.code + from_by
                origin = register(code if code + source.size <= first + count else first, source.size)
            dropped = target + result.size > first + count
            results = [] if dropped else [register(target, result.size)]
            move = Step(Inst(plain, results, [] if dropped else [origin], inst.fields), step.address, 0, self.wave_size)
            if not dropped:
                self.compile(move, context)
            return move

        def act(w: Wave) -> None:
            m0 = w.s[M0]
            w.run_both_ways(moves.get(m0) or moves.setdefault(m0, resolve(m0)))

        return act


def _after_attributes(step: Step) -> Act:
    """An interpolation has a field that waits for their loads."""

    def act(w: Wave) -> None:
        if w.pending is not None:
            w.pending.wait(EXPORTS, step.inst.fields.get("wait_exp", 0))
        w.run_both_ways(step)

    return act


def _compile_valu(step: Step, context: Context) -> None:
    inst = step.inst
    op = inst.op
    if op.name in cross_lane.LANE_ACCESSES:
        step.act = cross_lane.compile_lane_access(inst)
    elif op.effects & (WMMA | PERMLANE):
        step.execute = (compile_matrix if op.effects & WMMA else cross_lane.compile_permlane)(inst, context)
        step.cross_lanes()
    elif "dpp_ctrl" in inst.fields or "dpp8" in inst.fields:
        step.execute = cross_lane.compile_dpp(inst, context)
        step.cross_lanes()
    elif op.format == "VINTERP":
        step.execute, step.act = compile_vector(inst, context), _after_attributes(step)
    else:
        step.execute = compile_vector(inst, context)
        if op.results and op.results[0].type in ("b16", "f16", "bf16"):
            step.keep_destination()
