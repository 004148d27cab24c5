"""Branches, calls, waits, barriers, messages and the MODE register."""

from collections.abc import Callable
from typing import Final

from dagisel.isa.inst import EXEC, NULL, SCC, VCC, Inst, register
from dagisel.isa.table import BARRIER, BRANCH, MESSAGE, WAIT
from dagisel.sim.fault import Fault
from dagisel.sim.lanes import WORD
from dagisel.sim.operands import scalar_reader, scalar_writer
from dagisel.sim.pending import EXPORTS, counters_of, limits_of
from dagisel.sim.step import YIELD, Act, Context, Step
from dagisel.sim.wave import Wave

# Hints, and instructions whose effect lies outside the model.
NO_EFFECT: Final = frozenset((
    "s_nop", "s_clause", "s_delay_alu", "s_waitcnt_depctr", "s_wait_event", "s_set_inst_prefetch_distance", "s_wakeup",
    "s_setprio", "s_incperflevel", "s_decperflevel", "s_ttracedata", "s_ttracedata_imm", "s_icache_inv", "s_gl1_inv",
    "s_dcache_inv", "s_prefetch_inst", "s_prefetch_inst_pc_rel", "s_prefetch_data", "s_prefetch_data_pc_rel",
    "s_buffer_prefetch_data", "v_nop", "v_pipeflush",
))  # fmt: skip

_MODE_REGISTER: Final = 1
_DEBUG_TRAP: Final = 3
_WORKGROUP_BARRIER: Final = WORD


def compile_control(step: Step, context: Context) -> Act:
    inst = step.inst
    name, effects, immediate = inst.op.name, inst.op.effects, inst.fields.get("simm16", 0)
    if effects & BRANCH:
        return _compile_branch(name, step.target, context)
    if effects & WAIT:
        return _compile_wait(limits_of(inst))
    if effects & BARRIER:
        return _compile_barrier(inst)
    if effects & MESSAGE:
        return _compile_message(inst, context)
    match name:
        case "s_endpgm":
            return _end
        case "s_sleep" | "s_sleep_var":
            return lambda w: YIELD
        case "s_getpc_b64":
            return _then(_setter(inst), step.end, lambda w: None)
        case "s_call_b64":
            return _then(_setter(inst), step.end, lambda w: step.target)
        case "s_swappc_b64":
            return _then(_setter(inst), step.end, scalar_reader(inst.uses[0]))
        case "s_setpc_b64":
            return scalar_reader(inst.uses[0])
        case "s_alloc_vgpr":  # fails outside the dynamic VGPR mode, which kernels do not have
            return lambda w: w.set_scalars(SCC, [0])
        case "s_round_mode":
            return _mode_setter(0, 4, lambda w: immediate)
        case "s_denorm_mode":
            return _mode_setter(4, 4, lambda w: immediate)
        case "s_getreg_b32" | "s_setreg_b32" | "s_setreg_imm32_b32":
            return _compile_hardware_register(inst, immediate)
        case "s_trap" if immediate & 0xFF == _DEBUG_TRAP:
            return lambda w: None
        case "s_sethalt" if not immediate & 1:
            return lambda w: None
        case "s_trap" | "s_sethalt":
            return _stop("the kernel trapped")
        case "s_code_end":
            return _stop("the wave ran off the end of the code")
    raise Fault("the simulator does not know this instruction")


def _stop(message: str) -> Act:
    def act(w: Wave) -> None:
        raise Fault(message)

    return act


def _end(w: Wave) -> int:
    w.ended = True
    if w.pending is not None:
        w.pending.wait(EXPORTS, 0)
    return YIELD


def _setter(inst: Inst) -> Callable[[Wave, int], None]:
    """Writes an instruction's result, which is never marked."""
    result = inst.defs[0]
    write, kept = scalar_writer(result), ~((1 << result.size) - 1 << result.code)

    def set(w: Wave, value: int) -> None:
        write(w, value)
        w.s_marked &= kept

    return set


def _then(set: Callable[[Wave, int], None], value: int, destination: Act) -> Act:
    def act(w: Wave) -> int | None:
        address = destination(w)
        set(w, value)
        return address

    return act


def _compile_branch(name: str, target: int, context: Context) -> Act:
    if name == "s_branch":
        return lambda w: target
    words = context.wave_size // 32
    read = scalar_reader(register(SCC) if "scc" in name else register(VCC if "vcc" in name else EXEC, words))
    if name.endswith(("nz", "1")):
        return lambda w: target if read(w) else None
    return lambda w: None if read(w) else target


def _compile_wait(limits: dict[str, int]) -> Act:
    def act(w: Wave) -> None:
        if w.pending is not None:
            for counter, limit in limits.items():
                w.pending.wait(counter, limit)

    return act


def _signal(w: Wave) -> bool:
    """Whether this wave is the first to arrive."""
    group = w.group
    first = group.arrived == 0
    group.arrived += 1
    if group.arrived == group.wave_count:
        group.arrived = 0
        group.barriers_passed += 1
    return first


def _compile_barrier(inst: Inst) -> Act:
    name = inst.op.name
    if name in ("s_barrier_init", "s_barrier_join", "s_barrier_leave"):
        return _stop("these chips have no named barriers")
    read_id = scalar_reader(inst.uses[0]) if inst.uses else None

    def act(w: Wave) -> int | None:
        if read_id and read_id(w) & 0xFFFF != _WORKGROUP_BARRIER & 0xFFFF:
            raise Fault("only the workgroup's barrier, -1, can be signalled")
        if w.group.wave_count == 1:  # the hardware skips the instruction, so isfirst leaves SCC alone
            return None
        if name == "s_barrier_signal_isfirst":
            w.return_scalars("km", SCC, [int(_signal(w))])
        elif name != "s_barrier_wait":
            _signal(w)
        if read_id:
            return None
        if w.pending is not None:
            w.pending.land_scc()
        w.barriers_awaited += 1
        return YIELD

    return act


def _compile_message(inst: Inst, context: Context) -> Act:
    """Nothing listens, so a message that asks for something gets zero."""
    if inst.op.name == "s_sendmsghalt":
        return _stop("the kernel halted")
    counters = counters_of(inst, context.isa.chip)
    result = inst.defs[0] if inst.defs and inst.defs[0].code < NULL else None

    def act(w: Wave) -> None:
        if result is not None:
            state = w.group.arrived << 16 | w.group.wave_count << 4 | 1 if "barrier" in inst.op.name else 0
            w.return_scalars(counters[0], result.code, [state, 0][: result.size])
        elif w.pending is not None:
            w.pending.issue(counters, kind=None)

    return act


def _mode_setter(shift: int, count: int, read: Callable[[Wave], int]) -> Act:
    mask = (1 << count) - 1 << shift & WORD

    def act(w: Wave) -> int:
        w.mode = w.mode & ~mask | read(w) << shift & mask
        return YIELD  # the instructions that follow are prepared anew for this mode

    return act


def _compile_hardware_register(inst: Inst, control: int) -> Act:
    """Only MODE is modelled. The others read zero, and ignore writes."""
    is_mode, shift, count = control & 63 == _MODE_REGISTER, control >> 6 & 31, (control >> 11 & 31) + 1
    if not inst.defs:
        return _mode_setter(shift, count if is_mode else 0, scalar_reader(inst.uses[0]))
    set = _setter(inst)
    return lambda w: set(w, w.mode >> shift & (1 << count) - 1 if is_mode else 0)
