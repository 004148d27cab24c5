"""One module, from its text to its program: the loop that runs the passes on each function, and its errors."""

import re
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Final, NamedTuple

import dagisel.packages  # noqa: F401 (for the speed of the imports below)
from dagisel.analysis.mode import changed_modes
from dagisel.emit import program
from dagisel.emit.program import Program
from dagisel.errors import CompileError, DagiselError, RuleError
from dagisel.host import NO_FORK, pause_collector, resume_collector
from dagisel.ir import intrinsics
from dagisel.ir.model import NO_VALUES, Function, Module, Unsupported, Written
from dagisel.ir.reader import UnreadableLine
from dagisel.ir.source import Source
from dagisel.lower.abi.kernel import KernelLayout
from dagisel.lower.abi.metadata import add_pal_metadata, printf_formats
from dagisel.lower.variables import add_data
from dagisel.mir.model import MachineFunction, MachineInst
from dagisel.options import Options
from dagisel.passes.allocate.callers import callers_first
from dagisel.passes.resources import Resources
from dagisel.pipeline import AFTER, MACHINE_PASSES, PASSES, Job, Observer, verify_after
from dagisel.prepare.linkage import Linkage
from dagisel.rules.parse import RuleText
from dagisel.rules.ruleset import STAGES, built_in_rules, read_rule_file, rule_set
from dagisel.target.chips import Chip
from dagisel.target.choice import choose_chip, choose_code_object_version, choose_triple
from dagisel.target.features import check_features
from dagisel.target.subtarget import Subtarget
from dagisel.verify.fault import VerifyError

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


def _release(job: Job) -> None:
    """Breaks the cycles in a finished function's IR and DAG. Collecting them would add a tenth to the compile time."""
    for nodes in job.context.dag.nodes:
        for node in nodes:
            node.detail = None
    for block in job.function.blocks:
        for value in block.phis + block.insts + (job.function.args if not block.index else []):
            value.node, value.args = None, NO_VALUES
        block.phis, block.insts, block.preds, block.loop = [], [], [], None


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


class _ModuleJob:
    """What the jobs of a module's functions share."""

    def __init__(self, module: Module, options: Options, added: tuple[RuleText, ...]) -> None:
        self.module = module
        self.options = options
        self.added = added
        self.triple = choose_triple(module, options)
        self.chip = choose_chip(module, options)
        self.version = choose_code_object_version(module, options)
        self.linkage = Linkage(module)
        calls = self.linkage.calls
        self.changed_modes = changed_modes(calls)
        self.callers = dict(callers_first(calls.callees, lambda f: f.symbol.is_local and f not in calls.escaping))
        self.done: dict[Function, MachineFunction] = {}

    def subtarget_of(self, function: Function) -> Subtarget:
        return Subtarget(self.chip, self.triple, self.module, function, self.options, self.changed_modes[function])

    def job_for(self, function: Function) -> Job:
        module, linkage, callers = self.module, self.linkage, self.callers[function]
        linkage.lds.check_size(function)
        subtarget = self.subtarget_of(function)
        job = Job(function.name, subtarget)
        job.module, job.linkage, job.function = module, linkage, function
        job.rules = rule_set(subtarget.isa, subtarget.wave_size, self.added, self.options.disable)
        job.layout = KernelLayout(module, function, subtarget, linkage, self.version) if function.is_kernel else None
        job.callers = [self.done[each] for each in callers] if all(each in self.done for each in callers) else []
        return job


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
        whole = _ModuleJob(module, options, added)
        done = whole.done
        compile_function = partial(self._compile_function, whole, stop_after, observe)
        for functions in _independent(whole.callers):
            if self.spread is not None:
                done.update(self.spread(Batch(functions, whole.chip, whole.subtarget_of, compile_function)))
            for function in functions:
                if function not in done and (self.only is None or function.name == self.only):
                    compiled = compile_function(function)
                    if not stop_after or stop_after in MACHINE_PASSES:
                        done[function] = compiled.machine
        self.machines = [done[function] for function in module.functions if function in done]
        self._function = ""
        self.program = Program(whole.chip, whole.triple, whole.version, [], [], [])
        self.program.printf = printf_formats(module)
        add_pal_metadata(module, self.program)
        add_data(module, self.program)

    def _compile_function(
        self, whole: _ModuleJob, stop_after: str, observe: Observer | None, function: Function
    ) -> Job:
        self._function = function.name
        job = whole.job_for(function)
        self._run_passes(job, 0, stop_after, observe)
        if observe is None and not stop_after:
            _release(job)
        return job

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
