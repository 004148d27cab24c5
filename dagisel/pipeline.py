"""The passes, in order, and the one loop that runs them on each function."""

from collections.abc import Callable
from time import perf_counter
from typing import Final, NamedTuple

from dagisel.analysis.divergence import analyze_divergence
from dagisel.analysis.memory import Pointers
from dagisel.analysis.mode import changed_modes
from dagisel.dag.build import build_dag
from dagisel.dag.combine import combine_dag
from dagisel.dag.graph import Dag, Legalizer
from dagisel.dag.hoist import hoist_nodes
from dagisel.dag.node import Node
from dagisel.emit.program import Program
from dagisel.errors import CompileError, DagiselError
from dagisel.host import NO_FORK, collector_paused
from dagisel.ir import intrinsics
from dagisel.ir.debug import Located
from dagisel.ir.edit import Expansion, expand
from dagisel.ir.model import NO_VALUES, Function, Module, Unsupported, Value
from dagisel.ir.source import Source
from dagisel.legalize.legalizer import legalize
from dagisel.lower.context import Context
from dagisel.lower.kernel import KernelLayout
from dagisel.lower.legalize import legalize_dag
from dagisel.lower.shuffles import shuffle_in_registers
from dagisel.mir.model import MachineFunction
from dagisel.opt.shared_atomics import share_atomic
from dagisel.opt.strength import reduce_strength
from dagisel.opt.unroll import unroll_loops
from dagisel.options import Options
from dagisel.passes import branches
from dagisel.passes.allocate.allocator import Allocator
from dagisel.passes.frame import lower_frame
from dagisel.passes.hazards import fix_hazards
from dagisel.passes.pair import pair_instructions
from dagisel.passes.peephole import simplify_instructions
from dagisel.passes.reloads import gather_spill_accesses
from dagisel.passes.resources import Finished, Resources
from dagisel.passes.variables import add_data
from dagisel.passes.waits import insert_waits
from dagisel.prepare import allocas
from dagisel.prepare.control import canonicalize
from dagisel.prepare.expansions import expand_all
from dagisel.prepare.linkage import Linkage
from dagisel.prepare.stack import give_lanes_stacks
from dagisel.prepare.uniform import serve_each_value
from dagisel.rules.parse import Rule, RuleText
from dagisel.rules.ruleset import STAGES, RuleSet, built_in_rules, read_rule_file, rule_set
from dagisel.select.selector import select_function
from dagisel.target.choice import check_features, choose_chip, choose_triple
from dagisel.target.subtarget import Subtarget

# Optimizations that are part of another pass. `Options.disable` takes these names too.
SWITCHES: Final = tuple("sink merge-accesses schedule".split())


class Job:
    """A function on its way through the passes. Each attribute is set by the pass that makes it."""

    pointers: Pointers
    context: Context
    machine: MachineFunction
    allocator: Allocator
    record: object  # of the code before allocation, kept only for the verifiers

    def __init__(
        self, module: Module, linkage: Linkage, function: Function, subtarget: Subtarget, rules: RuleSet
    ) -> None:
        self.module = module
        self.linkage = linkage
        self.function = function
        self.subtarget = subtarget
        self.rules = rules
        self.layout = KernelLayout(module, function, subtarget, linkage) if function.is_kernel else None
        self.rewrites: list[tuple[Value, Rule]] | None = None  # a list here collects the rules that rewrite each value
        self.legalizer: Legalizer = legalize  # a view may wrap it, to watch


def _promote(job: Job) -> None:
    if "alloca" in job.function.ops:
        allocas.promote_allocas(job.function)


def _unroll(job: Job) -> None:
    while unroll_loops(job.function):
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


def _waterfall(job: Job) -> None:
    ops = job.function.ops
    if "call" in ops or job.function.grows_stack or job.module.has_fat_pointers or any("buffer" in op for op in ops):
        _expand_by_level(job, serve_each_value)


def _share_atomics(job: Job) -> None:
    if "atomicrmw" in job.function.ops and not job.subtarget.single_lane:
        _expand_by_level(job, share_atomic)


def _build(job: Job) -> None:
    job.context = Context(Dag(job.function, job.subtarget, job.rules), job.module, job.linkage, job.pointers)
    job.context.dag.rewrites = job.rewrites
    build_dag(job.context.dag)


def _select(job: Job) -> None:
    job.machine = select_function(job.context.dag, job.context.frame)


def _allocate(job: Job) -> None:
    job.allocator = Allocator(job.machine)
    job.allocator.assign()
    job.allocator.insert_copies()


def _assemble(job: Job) -> None:
    if "asm" in job.function.ops:
        with NO_FORK:
            from dagisel.inline_asm.expand import expand_assembly

        expand_assembly(job.machine)


def _release(job: Job) -> None:
    """Breaks the cycles in a finished function's IR and DAG, so that they are freed without the garbage collector.

    All that an instruction keeps of its origin is its debug location.
    """
    has_lines = "!dbg" in job.function.metadata
    for nodes in job.context.dag.nodes:
        for node in nodes:
            node.detail = None
    for block in job.function.blocks:
        for value in block.phis + block.insts + (job.function.args if not block.index else []):
            value.node, value.args = None, NO_VALUES
        block.phis, block.insts, block.preds, block.loop = [], [], [], None
    places: dict[str, Located] = {}
    for label in job.machine.labels:
        for inst in label.insts:
            origin, inst.origin = inst.origin, None
            if has_lines and isinstance(origin, Node):
                metadata = origin.source.metadata
                inst.origin = places.get(metadata) or places.setdefault(metadata, Located(job.module, metadata))
            if inst.partner is not None:
                inst.partner.origin = None


class Pass(NamedTuple):
    name: str
    run: Callable[[Job], None]
    optional: bool = False  # left out at -O0, or when disabled by name


PASSES: Final = (
    Pass("control-flow", lambda job: canonicalize(job.function)),
    # Before promotion, which then sees a memcpy as loads and stores.
    Pass("expand", lambda job: expand_all(job.module, job.function, job.subtarget)),
    Pass("promote-allocas", _promote, optional=True),
    Pass("unroll", _unroll, optional=True),  # after promotion, which makes the counters phis
    Pass("reduce-strength", lambda job: reduce_strength(job.function), optional=True),
    Pass("stack", lambda job: give_lanes_stacks(job.function)),  # of the allocas that are left
    Pass("analyze", _find_levels),
    Pass("waterfall", _waterfall),
    Pass("share-atomics", _share_atomics, optional=True),
    Pass("build", _build),
    Pass("combine", lambda job: combine_dag(job.context.dag), optional=True),
    Pass("legalize", lambda job: legalize_dag(job.context, job.layout, job.legalizer)),
    Pass("shuffles", lambda job: shuffle_in_registers(job.context.dag), optional=True),
    Pass("hoist", lambda job: hoist_nodes(job.context.dag), optional=True),
    Pass("select", _select),  # and schedules
    Pass("allocate", _allocate),
    Pass("moves", lambda job: job.allocator.lower()),
    Pass("frame", lambda job: lower_frame(job.machine)),
    Pass("branches", lambda job: branches.simplify_branches(job.machine)),
    Pass("peephole", lambda job: simplify_instructions(job.machine), optional=True),
    Pass("reloads", lambda job: gather_spill_accesses(job.machine), optional=True),
    Pass("pair", lambda job: pair_instructions(job.machine), optional=True),
    Pass("inline-assembly", _assemble),  # after the passes that would rewrite it
    Pass("waits", lambda job: insert_waits(job.machine)),
    Pass("skips", lambda job: branches.remove_skips(job.machine), optional=True),  # a wait keeps its skip
    Pass("hazards", lambda job: fix_hazards(job.machine)),  # counts instructions, so nothing moves after it
    Pass("long-branches", lambda job: branches.relax_branches(job.machine)),
)
Observer = Callable[[str, Job], None]


def _check_disabled(names: tuple[str, ...], added: tuple[RuleText, ...]) -> None:
    known = {*SWITCHES, *[step.name for step in PASSES if step.optional], *intrinsics.rows()}
    known.update([rule.name for rules in (added, *map(built_in_rules, STAGES)) for rule in rules])
    for name in names:
        if name not in known:
            from difflib import get_close_matches

            near = ", ".join(get_close_matches(name, sorted(known)))
            raise CompileError(f"no optional pass or rule is named {name}" + (f"; try {near}" if near else ""))


class Compilation:
    module: Module
    program: Program

    def __init__(self, data: str | bytes, name: str, options: Options) -> None:
        self.source = Source(data, name)
        self.options = options
        self.only: str | None = None  # with `stop_after`: the one function to compile
        self.timings: dict[str, float] = {}
        self._stage = "read"
        self._function = ""
        self._clock = 0.0

    def _enter(self, stage: str) -> None:
        now = perf_counter()
        self.timings[self._stage] = self.timings.get(self._stage, 0.0) + now - self._clock
        self._stage, self._clock = stage, now

    def run(self, stop_after: str = "", observe: Observer | None = None) -> None:
        self._clock = perf_counter()
        try:
            # Almost nothing made here is garbage before the end, so collecting on the way would only cost time.
            with collector_paused():
                self._run(stop_after, observe)
        except Unsupported as refusal:
            raise self.source.error(str(refusal), self._function, refusal.where) from None
        except DagiselError:
            raise
        except RecursionError:
            raise self.source.error("a type or a constant is nested too deeply", self._function, None) from None
        except Exception as error:
            place = f"{self._stage}, in @{self._function}" if self._function else self._stage
            message = (
                f"internal error during {place}: {error!r}. Please report it to dagisel's authors, with this input"
            )
            raise CompileError(message, self.source.name) from error

    def _run(self, stop_after: str, observe: Observer | None) -> None:
        options = self.options
        module = self.module = self.source.read()
        self._enter("link")
        triple = choose_triple(module, options)
        chip = choose_chip(module, options)
        check_features(options.mattr)
        added = tuple([rule for path in options.rules for rule in read_rule_file(path)])
        if options.disable:
            _check_disabled(options.disable, added)
        linkage = Linkage(module)
        changed = changed_modes(linkage.calls)
        finished: dict[Function, Finished] = {}
        for function in module.functions:
            if self.only is not None and function.name != self.only:
                continue
            self._function = function.name
            linkage.lds.check_size(function)
            subtarget = Subtarget(chip, triple, module, function, options, changed[function])
            rules = rule_set(subtarget.isa, subtarget.wave_size, added, options.disable)
            job = Job(module, linkage, function, subtarget, rules)
            for step in PASSES:
                if not step.optional or subtarget.enabled(step.name):
                    self._enter(step.name)
                    step.run(job)
                    if options.verify:
                        with NO_FORK:
                            from dagisel.verify.passes import verify_after

                        verify_after(step.name, job)
                    if observe is not None:
                        observe(step.name, job)
                if step.name == stop_after:
                    break
            else:
                finished[function] = Finished(job.machine, job.layout)
                if observe is None:
                    _release(job)
                    finished[function].code.owns_blocks = True
            self._enter("link")
        version = module.code_object_version
        self.program = Program(chip, triple, max(version, 5), [entry.code for entry in finished.values()], [], [])
        resources = Resources(finished, linkage)
        for function, entry in finished.items():
            self._function = function.name
            if function.is_kernel:
                entry.code.kernel = resources.describe_kernel(function)
        self._function = ""
        add_data(module, self.program)
        self._enter("link")
