"""The passes, in order, and the one loop that runs them on each function."""

import re
from collections.abc import Callable
from time import perf_counter
from typing import Final, NamedTuple

from dagisel.analysis.divergence import analyze_divergence
from dagisel.analysis.memory import Pointers
from dagisel.analysis.mode import changed_modes
from dagisel.dag.build import build_dag
from dagisel.dag.combine import combine_dag
from dagisel.dag.fields import combine_fields
from dagisel.dag.graph import Dag, Legalizer
from dagisel.dag.hoist import hoist_nodes
from dagisel.dag.low_halves import reuse_low_halves
from dagisel.dag.sink import sink_nodes
from dagisel.dag.sink_loads import sink_loads
from dagisel.emit import program
from dagisel.emit.program import Program
from dagisel.errors import CompileError, DagiselError, RuleError
from dagisel.host import NO_FORK, pause_collector, resume_collector
from dagisel.ir import intrinsics
from dagisel.ir.edit import Expansion, expand
from dagisel.ir.model import NO_VALUES, Function, Module, Unsupported, Value, Written
from dagisel.ir.reader import UnreadableLine
from dagisel.ir.source import Source
from dagisel.isa.table import EXPORT
from dagisel.legalize.legalizer import legalize
from dagisel.lower.abi.header import empty_function
from dagisel.lower.abi.kernel import KernelLayout
from dagisel.lower.abi.metadata import add_pal_metadata, printf_formats
from dagisel.lower.context import Context
from dagisel.lower.legalize import legalize_dag
from dagisel.lower.memory.merge import merge_accesses
from dagisel.lower.shuffles import shuffle_in_registers
from dagisel.lower.variables import add_data
from dagisel.mir import forms
from dagisel.mir.model import MachineFunction, MachineInst
from dagisel.opt.scalars import load_both_choices, move_to_scalars
from dagisel.opt.short_division import add_short_divisions
from dagisel.opt.small_branches import convert_branches
from dagisel.options import Options
from dagisel.passes import branches
from dagisel.passes.allocate.allocator import allocate_registers
from dagisel.passes.allocate.callers import callers_first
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
from dagisel.passes.resources import Resources
from dagisel.passes.schedule.conditions import raise_conditions
from dagisel.passes.schedule.scheduler import schedule_function
from dagisel.passes.waits import insert_waits
from dagisel.prepare import allocas
from dagisel.prepare.control import canonicalize
from dagisel.prepare.expansions import expand_all, late_expansion
from dagisel.prepare.linkage import Linkage
from dagisel.prepare.stack import give_lanes_stacks
from dagisel.prepare.uniform import serve_each_value
from dagisel.rules.parse import Rule, RuleText
from dagisel.rules.ruleset import STAGES, RuleSet, built_in_rules, read_rule_file, rule_set
from dagisel.select.selector import Record, select_function
from dagisel.target.chips import Chip
from dagisel.target.choice import choose_chip, choose_code_object_version, choose_triple
from dagisel.target.features import check_features
from dagisel.target.subtarget import Subtarget
from dagisel.verify.fault import VerifyError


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


def _release(job: Job) -> None:
    """Breaks the cycles in a finished function's IR and DAG. Collecting them would add a tenth to the compile time."""
    for nodes in job.context.dag.nodes:
        for node in nodes:
            node.detail = None
    for block in job.function.blocks:
        for value in block.phis + block.insts + (job.function.args if not block.index else []):
            value.node, value.args = None, NO_VALUES
        block.phis, block.insts, block.preds, block.loop = [], [], [], None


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


# The last selection rule for an operation has no guard, so it would take their place.
_NEEDED_BY_A_MODE: Final = ("quotient_in_any_mode", "double_quotient_in_any_mode", "flushing_quotient")


def _check_disabled(names: tuple[str, ...], added: tuple[RuleText, ...]) -> None:
    known = {*[step.name for step in PASSES if step.optional], *intrinsics.rows()}
    known.update([rule.name for rules in (added, *map(built_in_rules, STAGES)) for rule in rules])
    for name in names:
        if name in _NEEDED_BY_A_MODE:
            raise CompileError(f"the {name} rule is required, since the rule after it is wrong in its mode")
        if name not in known:
            if name in AFTER:
                raise CompileError(f"the {name} pass is required, so it cannot be disabled")
            from difflib import get_close_matches

            near = ", ".join(get_close_matches(name, sorted(known)))
            raise CompileError(f"no optional pass or rule is named {name}" + (f"; try {near}" if near else ""))


def last_to_run(name: str, options: Options) -> str:
    """This pass, or if it is turned off, the last before it that is not."""
    steps = PASSES[: list(AFTER).index(name) + 1]
    return next(step.name for step in reversed(steps) if not step.optional or options.enables(step.name))


def verify_after(name: str, job: Job) -> None:
    with NO_FORK:
        from dagisel.verify.passes import verify_stage

    verify_stage(AFTER[name], job)


def _is_machine_ir(source: Source) -> bool:
    """LLVM's own MIR is left to the reader of IR, which says what it is."""
    if source.name.endswith(".mir") and "\n---" not in "\n" + source.text:
        return True
    return "dagisel-mir" in source.text and re.match(r"\s*+(?:;.*+\s*+)*+dagisel-mir", source.text) is not None


class Batch(NamedTuple):
    """Functions that can be compiled in any order, or side by side."""

    functions: list[Function]
    chip: Chip
    subtarget_of: Callable[[Function], Subtarget]
    compile: Callable[[Function], Job]


def _independent(callers: dict[Function, list[Function]]) -> list[list[Function]]:
    """Cuts the order where a function needs a caller from since the last cut."""
    batches: list[dict[Function, None]] = [{}]
    for function, own in callers.items():
        if any(caller in batches[-1] for caller in own):
            batches.append({})
        batches[-1][function] = None
    return [list(batch) for batch in batches]


class Compilation:
    """Of LLVM IR, or of machine IR from the pass that it stands after."""

    module: Module
    program: Program

    def __init__(self, data: str | bytes, name: str, options: Options) -> None:
        self._data = data
        self.source = Source(data, name)
        self.is_machine_ir = _is_machine_ir(self.source)
        self.options = options
        self.only: str | None = None  # with `stop_after`: the one function to compile
        self.spread: Callable[[Batch], dict[Function, MachineFunction]] | None = None  # may compile some elsewhere
        self.after_reading: Callable[[], None] | None = None
        self.machines: list[MachineFunction] = []
        self.timings: dict[str, float] = {}
        self._lines: dict[str, list[int]] = {}  # of machine IR: where each function and each of its blocks start
        self._stage = "read"
        self._function = ""
        self._clock = 0.0

    def _enter(self, stage: str) -> None:
        now = perf_counter()
        self.timings[self._stage] = self.timings.get(self._stage, 0.0) + now - self._clock
        self._stage, self._clock = stage, now

    def run(self, stop_after: str = "", observe: Observer | None = None) -> None:
        self._clock = perf_counter()
        # Almost nothing made here is garbage before the end, so collecting on the way would only cost time.
        pause = object()
        try:
            pause_collector(pause)
            self._run(stop_after, observe)
        except UnreadableLine as unread:  # mypyc gives a name one type
            raise self.source.error(str(unread), unread.symbol, unread.where) from None
        except Unsupported as refusal:
            raise self._error(str(refusal), refusal.where) from None
        except DagiselError:
            raise
        except RecursionError:
            raise self._error("a type or a constant is nested too deeply") from None
        except Exception as error:
            if self.is_machine_ir:
                raise self._fault_in_text(error) from error
            place = f"{self._stage}, in @{self._function}" if self._function else self._stage
            if rule := self._rule_to_blame(stop_after):
                message = (
                    f"in {rule.name}: its code fails during {place}: {error}. `dagisel rules --verify` may say why"
                )
                raise RuleError(message, rule.file, rule.line) from error
            message = (
                f"internal error during {place}: {error!r}. Please report it to dagisel's authors, with this input"
            )
            raise CompileError(message, self.source.name) from error
        finally:
            resume_collector(pause)

    def _rule_to_blame(self, stop_after: str) -> RuleText | None:
        """After a fault: the first of a user's rules that brings it, if the input compiles with none of them."""
        added = tuple([rule for path in self.options.rules for rule in read_rule_file(path)])
        for count in range(len(added)):
            try:
                Compilation(self._data, self.source.name, self.options)._compile(added[:count], stop_after, None)
            except (Unsupported, DagiselError):  # the input needs a later rule
                continue
            except Exception:
                return added[count - 1] if count else None
        return added[-1] if added else None

    def _error(self, message: str, where: Written | None = None, block: int = -1) -> CompileError:
        if not self.is_machine_ir:
            return self.source.error(message, self._function, where)
        line = where.ordinal if where is not None else self._lines.get(self._function, [1])[block + 1]
        return CompileError(f"in @{self._function}: {message}" if self._function else message, self.source.name, line)

    def _fault_in_text(self, error: Exception) -> CompileError:
        """The passes trust their input, and text can say what no pass would have made."""
        if not isinstance(error, VerifyError):
            return self._error(f"the {self._stage} pass cannot take this code: {error!r}")
        where = error.inst.location if isinstance(error.inst, MachineInst) else None
        return self._error(f"after {self._stage}: {error}" if self._stage != "read" else str(error), where, error.block)

    def _run(self, stop_after: str, observe: Observer | None) -> None:
        options = self.options
        check_features(options.mattr)
        added = tuple([rule for path in options.rules for rule in read_rule_file(path)])
        if options.disable:
            _check_disabled(options.disable, added)
        if options.start_after and not self.is_machine_ir:
            raise CompileError(
                "-run-pass and -start-after take machine IR: write some with -stop-after", self.source.name
            )
        if self.is_machine_ir and options.edits_ir:
            raise CompileError("only LLVM IR can be linked or optimized, and this is machine IR", self.source.name)
        if self.is_machine_ir:
            self._continue(stop_after, observe)
        else:
            self._compile(added, stop_after, observe)
        if not stop_after:
            self._link()
        self._enter("link")

    def _compile(self, added: tuple[RuleText, ...], stop_after: str, observe: Observer | None) -> None:
        options = self.options
        self.source.prepare(options)
        module = self.module = self.source.read()
        if self.after_reading is not None:
            self.after_reading()
        self._enter("link")
        triple = choose_triple(module, options)
        chip = choose_chip(module, options)
        version = choose_code_object_version(module, options)
        linkage = Linkage(module)
        changed = changed_modes(linkage.calls)
        calls = linkage.calls
        done: dict[Function, MachineFunction] = {}
        order = dict(callers_first(calls.callees, lambda f: f.symbol.is_local and f not in calls.escaping))

        def subtarget_of(function: Function) -> Subtarget:
            return Subtarget(chip, triple, module, function, options, changed[function])

        def compile_function(function: Function) -> Job:
            self._function = function.name
            linkage.lds.check_size(function)
            subtarget = subtarget_of(function)
            job = Job(function.name, subtarget)
            job.module, job.linkage, job.function = module, linkage, function
            job.rules = rule_set(subtarget.isa, subtarget.wave_size, added, options.disable)
            job.layout = KernelLayout(module, function, subtarget, linkage, version) if function.is_kernel else None
            callers = order[function]
            job.callers = [done[caller] for caller in callers] if all(each in done for each in callers) else []
            self._run_passes(job, 0, stop_after, observe)
            if observe is None and not stop_after:
                _release(job)
            return job

        for functions in _independent(order):
            if self.spread is not None:
                done.update(self.spread(Batch(functions, chip, subtarget_of, compile_function)))
            for function in functions:
                if function not in done and (self.only is None or function.name == self.only):
                    compiled = compile_function(function)
                    if not stop_after or stop_after in MACHINE_PASSES:
                        done[function] = compiled.machine
        self.machines = [done[function] for function in module.functions if function in done]
        self._function = ""
        self.program = Program(chip, triple, version, [], [], [])
        self.program.printf = printf_formats(module)
        add_pal_metadata(module, self.program)
        add_data(module, self.program)

    def _continue(self, stop_after: str, observe: Observer | None) -> None:
        with NO_FORK:
            from dagisel.mir.parser import read_machine_ir

        start = self.options.start_after
        if start and start not in MACHINE_PASSES:
            raise CompileError(f"machine IR can start after one of {', '.join(MACHINE_PASSES)}", self.source.name)
        stages = {name: AFTER[name] for name in MACHINE_PASSES}
        module = read_machine_ir(self.source.text, self.source.name, self.options, stages)
        first = list(AFTER).index(module.after) + 1
        if stop_after and stop_after not in list(AFTER)[first - 1 :]:
            raise CompileError(f"the text stands after {module.after}, so it is past {stop_after}", self.source.name)
        self.program, self._lines = module.data, module.lines
        self.machines = module.functions
        named = {machine.symbol.name: machine for machine in self.machines}
        callees = {own: [named[name] for name in own.callees if name in named] for own in self.machines}
        for machine, callers in callers_first(callees, lambda f: f.symbol.binding == "local" and not f.address_taken):
            self._function = machine.symbol.name
            job = Job(self._function, machine.subtarget)
            job.machine, job.callers = machine, callers
            self._enter("read")
            verify_after(module.after, job)
            self._run_passes(job, len(PASSES) if stop_after == module.after else first, stop_after, observe)

    def _run_passes(self, job: Job, first: int, stop_after: str, observe: Observer | None) -> None:
        verifies = self.options.verify or self.is_machine_ir
        for step in PASSES[first:]:
            name, run = step.name, step.run
            if not step.optional or job.subtarget.enabled(name):
                self._enter(name)
                run(job)
                if verifies:
                    verify_after(name, job)
                if (stop_after or observe is not None) and name in MACHINE_PASSES:
                    job.machine.give_reason(name)
                if observe is not None:
                    observe(name, job)
            if name == stop_after:
                break
        self._enter("link")

    def _link(self) -> None:
        resources = Resources(self.machines, self.program)
        for machine in self.machines:
            self._function = machine.symbol.name
            kernel = resources.describe_kernel(machine) if machine.is_kernel else None
            code = program.Function(
                machine.symbol, machine.labels, machine.subtarget.wave_size, machine.is_entry, kernel
            )
            if not machine.subtarget.is_hsa:
                code.shader = resources.describe_shader(machine)
            code.source = machine.source
            code.block_names = machine.label_names
            self.program.functions.append(code)
        if self.program.assembly:
            self._add_assembly()

    def _add_assembly(self) -> None:
        with NO_FORK:
            from dagisel.inline_asm.module import add_module_assembly

        sizes = [machine.subtarget.wave_size for machine in self.machines]
        sizes.append(64 if "+wavefrontsize64" in self.options.mattr else 32)
        try:
            add_module_assembly(self.program, sizes[0])
        except DagiselError as error:
            message = f"line {error.line} of the module-level assembly: {error.message}"
            raise CompileError(message, self.source.name, self.source.line_of("module asm")) from None
