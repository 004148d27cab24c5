"""The passes, in order. compilation.py runs them."""

from collections.abc import Callable
from typing import Final, NamedTuple

from dagisel.analysis.divergence import analyze_divergence
from dagisel.analysis.memory import Pointers
from dagisel.dag.build import build_dag
from dagisel.dag.combine import combine_dag
from dagisel.dag.fields import combine_fields
from dagisel.dag.graph import Dag, Legalizer
from dagisel.dag.hoist import hoist_nodes
from dagisel.dag.low_halves import reuse_low_halves
from dagisel.dag.sink import sink_nodes
from dagisel.dag.sink_loads import sink_loads
from dagisel.host import NO_FORK
from dagisel.ir.edit import Expansion, expand
from dagisel.ir.model import Function, Module, Value
from dagisel.isa.table import EXPORT
from dagisel.legalize.legalizer import legalize
from dagisel.lower.abi.header import empty_function
from dagisel.lower.abi.kernel import KernelLayout
from dagisel.lower.context import Context
from dagisel.lower.legalize import legalize_dag
from dagisel.lower.memory.merge import merge_accesses
from dagisel.lower.shuffles import shuffle_in_registers
from dagisel.mir import forms
from dagisel.mir.model import MachineFunction
from dagisel.opt.scalars import load_both_choices, move_to_scalars
from dagisel.opt.short_division import add_short_divisions
from dagisel.opt.small_branches import convert_branches
from dagisel.options import Options
from dagisel.passes import branches
from dagisel.passes.allocate.allocator import allocate_registers
from dagisel.passes.clauses import form_clauses
from dagisel.passes.cu_mode import choose_cu_mode
from dagisel.passes.delays import insert_delays
from dagisel.passes.exec import lower_control_flow
from dagisel.passes.frame import lower_frame
from dagisel.passes.guards import lower_masks, mask_guarded_accesses
from dagisel.passes.hazards import fix_hazards
from dagisel.passes.memory_model import apply_memory_model
from dagisel.passes.moves import lower_moves
from dagisel.passes.pair import pair_instructions
from dagisel.passes.peephole import simplify_instructions
from dagisel.passes.release import release_vgprs
from dagisel.passes.reloads import gather_spill_accesses
from dagisel.passes.schedule.conditions import raise_conditions
from dagisel.passes.schedule.scheduler import schedule_function
from dagisel.passes.waits import insert_waits
from dagisel.prepare import allocas
from dagisel.prepare.control import canonicalize
from dagisel.prepare.expansions import expand_all, late_expansion
from dagisel.prepare.linkage import Linkage
from dagisel.prepare.stack import give_lanes_stacks
from dagisel.prepare.uniform import serve_each_value
from dagisel.rules.parse import Rule
from dagisel.rules.ruleset import RuleSet
from dagisel.select.selector import Record, select_function
from dagisel.target.subtarget import Subtarget


class Job:
    """A function on its way through the passes. Each attribute is set by the pass that makes it.

    One that was read as machine IR has only `subtarget` and `machine`, which are all that the later passes read.
    """

    module: Module
    linkage: Linkage
    function: Function
    rules: RuleSet
    layout: KernelLayout | None
    pointers: Pointers
    context: Context
    machine: MachineFunction

    def __init__(self, name: str, subtarget: Subtarget) -> None:
        self.name = name
        self.subtarget = subtarget
        # The verifiers keep these.
        self.callers: list[MachineFunction] = []  # if it has no others, and they are compiled
        self.before_allocation: object = None
        self.verified: set[object] = set()
        # A view sets these, to watch.
        self.rewrites: list[tuple[Value, Rule]] | None = None  # collects the rules that rewrite each value
        self.legalizer: Legalizer = legalize
        self.selection: Record | None = None


def _expand(job: Job) -> None:
    if job.subtarget.options.never_fuse:
        with NO_FORK:
            from dagisel.prepare.fusion import forbid_fusion

        forbid_fusion(job.function)
    if job.function.convention == "amdgpu_ps":
        with NO_FORK:
            from dagisel.prepare.live_effects import keep_helpers_from_effects

        keep_helpers_from_effects(job.module, job.function)
    expand_all(job.module, job.function, job.subtarget)


def _promote(job: Job) -> None:
    if "alloca" in job.function.ops:
        allocas.promote_allocas(job.function)


def _share_allocas(job: Job) -> None:
    if "lifetime.start.p5" in job.function.ops or "lifetime.start.p0" in job.function.ops:
        with NO_FORK:
            from dagisel.prepare.lifetimes import share_allocas

        share_allocas(job.function)


def _unroll(job: Job) -> None:
    if job.function.loops:
        with NO_FORK:
            from dagisel.opt.unroll import unroll_loops

        while unroll_loops(job.module, job.function):
            canonicalize(job.function)


def _overlap_trips(job: Job) -> None:
    if job.function.loops:
        with NO_FORK:
            from dagisel.opt.overlap import overlap_trips

        if overlap_trips(job.module, job.function):
            canonicalize(job.function)


def _find_levels(job: Job) -> None:
    job.pointers = Pointers(job.function)
    job.pointers.find_unchanging_loads()
    analyze_divergence(job.function, job.subtarget, job.pointers)


def _expand_by_level(job: Job, expansion_of: Callable[[Value], Expansion | None]) -> None:
    """These expansions depend on what is divergent, and make nothing else so."""
    if expand(job.module, job.function, expansion_of):
        canonicalize(job.function)
        _find_levels(job)


def _convert_branches(job: Job) -> None:
    """A second round takes the branches that held only those of the first."""
    for _ in range(2):
        if not convert_branches(job.function):
            return
        canonicalize(job.function)
        _find_levels(job)


def _scalarize(job: Job) -> None:
    if move_to_scalars(job.function):
        _find_levels(job)


def _waterfall(job: Job) -> None:
    ops = job.function.ops
    has_descriptors = job.module.has_fat_pointers or any("buffer" in op or "image" in op for op in ops)
    if "call" in ops or job.function.grows_stack or has_descriptors:
        _expand_by_level(job, serve_each_value)


def _share_atomics(job: Job) -> None:
    if "atomicrmw" in job.function.ops and not job.subtarget.single_lane:
        with NO_FORK:
            from dagisel.opt.shared_atomics import share_atomic

        _expand_by_level(job, lambda inst: share_atomic(inst, job.subtarget))


def _expand_late(job: Job) -> None:
    if any(op.startswith(("atomicrmw", "amdgcn.wave.reduce")) for op in job.function.ops):
        _expand_by_level(job, lambda inst: late_expansion(inst, job.subtarget))


def _version_loops(job: Job) -> None:
    if job.function.loops:
        with NO_FORK:
            from dagisel.opt.versions import version_loops

        if version_loops(job.function, job.subtarget):
            canonicalize(job.function)
            _find_levels(job)


def _reduce_strength(job: Job) -> None:
    if job.function.loops:
        with NO_FORK:
            from dagisel.opt.strength import reduce_strength

        reduce_strength(job.function, job.subtarget)


def _build(job: Job) -> None:
    job.context = Context(Dag(job.function, job.subtarget, job.rules), job.module, job.linkage, job.pointers)
    job.context.dag.rewrites = job.rewrites
    build_dag(job.context.dag)


def _legalize(job: Job) -> None:
    legalize_dag(job.context, job.layout, job.legalizer)


def _select(job: Job) -> None:
    job.machine = empty_function(job.context, job.layout)
    select_function(job.context.dag, job.machine, job.module, job.selection)


def _assemble(job: Job) -> None:
    if job.machine.has_assembly:
        with NO_FORK:
            from dagisel.inline_asm.expand import expand_assembly

        expand_assembly(job.machine)


def _choose_lanes(job: Job) -> None:
    if job.machine.is_graphics:
        with NO_FORK:
            from dagisel.passes.lanes.modes import choose_lanes

        choose_lanes(job.machine)


def _switch_lanes(job: Job) -> None:
    if job.machine.is_graphics:
        with NO_FORK:
            from dagisel.passes.lanes.switches import switch_lanes

        switch_lanes(job.machine)


def _guard_exports(job: Job) -> None:
    machine = job.machine
    if machine.is_graphics or machine.has_assembly and any(inst.op.unit >= EXPORT for inst in machine.instructions()):
        with NO_FORK:
            from dagisel.passes.exports import guard_exports

        guard_exports(machine)


class Pass(NamedTuple):
    name: str
    summary: str
    run: Callable[[Job], None]
    optional: bool = False  # left out at -O0, or when disabled by name
    form: int = -1  # that it leaves the function in, if that is a new one
    replaces: str = ""  # the pseudo-instructions that are gone after it


PASSES: Final = (
    Pass("control-flow", "gives blocks and loops one shape", lambda job: canonicalize(job.function), form=forms.IR),
    # Before promotion, which then sees a memcpy as loads and stores.
    Pass("expand", "expands what needs a branch", _expand),
    Pass("promote-allocas", "keeps allocas in registers", _promote, optional=True),
    # After promotion, which makes the counters phis.
    Pass("unroll", "unrolls counted loops", _unroll, optional=True),
    Pass("overlap-trips", "unrolls small loops that wait for their loads", _overlap_trips, optional=True),
    Pass("short-division", "gives 64-bit divisions a 32-bit path",
         lambda job: add_short_divisions(job.module, job.function), optional=True),
    Pass("lifetimes", "lets allocas that never live at once share memory", _share_allocas),
    Pass("stack", "lays out the dynamic allocas that are left", lambda job: give_lanes_stacks(job.function)),
    Pass("launch-loads", "reads both fields that a launch's size is chosen from",
         lambda job: load_both_choices(job.function), optional=True),
    Pass("analyze", "finds what is divergent, and which loads are unchanging", _find_levels, form=forms.ANALYZED),
    Pass("if-convert", "turns small branches into selects", _convert_branches, optional=True),
    Pass("scalarize", "moves uniform integers from VGPRs to SGPRs", _scalarize, optional=True),
    Pass("waterfall", "loops over the values of an operand that must be uniform", _waterfall),
    Pass("share-atomics", "lets one lane do an atomic for the wave", _share_atomics, optional=True),
    Pass("expand-late", "expands wave reductions, and the atomics that must be retried", _expand_late),
    Pass("version-loops", "copies a loop for when its indices do not wrap", _version_loops, optional=True),
    Pass("reduce-strength", "steps a loop's indices and addresses with shared counters", _reduce_strength,
         optional=True),
    Pass("build", "builds the generic DAG", _build, form=forms.DAG),
    Pass("combine", "applies the combining rules", lambda job: combine_dag(job.context.dag), optional=True),
    Pass("legalize", "lowers types, operations, memory and calls", _legalize),
    Pass("shuffles", "makes shuffles in registers", lambda job: shuffle_in_registers(job.context.dag), optional=True),
    Pass("merge-accesses", "joins neighbouring accesses", lambda job: merge_accesses(job.context.dag), optional=True),
    Pass("fields", "joins bit fields a dword at a time", lambda job: combine_fields(job.context.dag), optional=True),
    Pass("low-halves", "shares 64-bit sums' low halves", lambda job: reuse_low_halves(job.context.dag), optional=True),
    Pass("hoist", "moves invariant nodes out of loops", lambda job: hoist_nodes(job.context.dag), optional=True),
    Pass("sink-loads", "moves LDS loads down to their users", lambda job: sink_loads(job.context.dag), optional=True),
    Pass("sink", "moves nodes down to their users", lambda job: sink_nodes(job.context.dag), optional=True),
    Pass("select", "matches the selection rules, and makes machine IR", _select, form=forms.SELECTED),
    Pass("lanes", "finds what runs for helper lanes or for the whole wave, and lowers kills", _choose_lanes,
         replaces="wqm softwqm strict_wqm strict_wwm set_inactive kill demote"),
    Pass("guards", "gives guarded accesses masks in place of branches",
         lambda job: mask_guarded_accesses(job.machine), optional=True),
    Pass("exec", "turns branches into jumps and EXEC masks", lambda job: lower_control_flow(job.machine),
         form=forms.VIRTUAL, replaces="jump branch_scc branch_lanes"),
    Pass("memory-model", "adds cache bits, waits and invalidates", lambda job: apply_memory_model(job.machine)),
    # After `exec`, which takes the comparisons that narrow EXEC out of the body.
    Pass("schedule", "orders each block", lambda job: schedule_function(job.machine), optional=True),
    Pass("allocate", "assigns registers, and spills", lambda job: allocate_registers(job.machine, job.callers),
         form=forms.ALLOCATED),
    Pass("moves", "turns parallel moves and spills into instructions", lambda job: lower_moves(job.machine),
         form=forms.PHYSICAL, replaces="inputs outputs edge spill reload fence"),
    Pass("switches", "sets EXEC around what runs for other lanes than its block", _switch_lanes,
         replaces="init_exec start_helpers end_unless_scc"),
    Pass("frame", "writes the prologue, calls and returns", lambda job: lower_frame(job.machine),
         replaces="call return trap"),
    Pass("masks", "sets EXEC around masked accesses", lambda job: lower_masks(job.machine)),
    Pass("branches", "removes needless branches", lambda job: branches.simplify_branches(job.machine)),
    Pass("peephole", "picks shorter encodings", lambda job: simplify_instructions(job.machine), optional=True),
    Pass("reloads", "gathers spills and reloads", lambda job: gather_spill_accesses(job.machine), optional=True),
    Pass("pair", "makes dual-issue instructions", lambda job: pair_instructions(job.machine), optional=True),
    Pass("conditions", "moves scalar tests up from their branches", lambda job: raise_conditions(job.machine),
         optional=True),
    # After the passes that would rewrite it.
    Pass("inline-assembly", "assembles inline assembly", _assemble, replaces="assembly"),
    Pass("cu-mode", "keeps a workgroup that is bound by LDS on one compute unit",
         lambda job: choose_cu_mode(job.machine), optional=True),
    Pass("waits", "waits for memory counters", lambda job: insert_waits(job.machine), replaces="order"),
    Pass("exports", "waits for exports and parameter loads", _guard_exports),
    # After `waits`, since a wait keeps its skip.
    Pass("skips", "removes skips over cheap code", lambda job: branches.remove_skips(job.machine), optional=True),
    # It counts instructions, so nothing moves after it.
    Pass("hazards", "separates what the hardware does not", lambda job: fix_hazards(job.machine)),
    Pass("clauses", "keeps neighbouring loads together", lambda job: form_clauses(job.machine), optional=True),
    Pass("release", "frees VGPRs before the stores have landed", lambda job: release_vgprs(job.machine), optional=True),
    Pass("delays", "hints at operands that come late", lambda job: insert_delays(job.machine), optional=True),
    Pass("long-branches", "lengthens branches that cannot reach", lambda job: branches.relax_branches(job.machine)),
)  # fmt: skip


def _stages() -> dict[str, forms.Stage]:
    stages = {}
    stage = forms.Stage(forms.IR, frozenset())
    for step in PASSES:
        stage = stages[step.name] = forms.Stage(max(stage.form, step.form), stage.gone.union(step.replaces.split()))
    return stages


AFTER: Final = _stages()  # by pass
MACHINE_PASSES: Final = [name for name, stage in AFTER.items() if stage.form >= forms.SELECTED]
Observer = Callable[[str, Job], None]


def last_to_run(name: str, options: Options) -> str:
    """This pass, or if it is turned off, the last before it that is not."""
    steps = PASSES[: list(AFTER).index(name) + 1]
    return next(step.name for step in reversed(steps) if not step.optional or options.enables(step.name))


def verify_after(name: str, job: Job) -> None:
    with NO_FORK:
        from dagisel.verify.passes import verify_stage

    verify_stage(AFTER[name], job)
