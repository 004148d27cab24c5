"""Text to machine IR (docs/machine-ir.md): the module's lines and each function's directives."""

import re
from typing import Any, Final

from dagisel.emit.program import SECTION_NAME, Alias, Program, Symbol, Variable
from dagisel.errors import CompileError, DagiselError, TextError
from dagisel.ir.debug import SourceFrame
from dagisel.ir.model import Function, Global, Module, Unsupported
from dagisel.isa.expressions import read_integer
from dagisel.isa.inst import Address
from dagisel.isa.table import EXPORT, LDS_DIRECT
from dagisel.mir import lanes, syntax
from dagisel.mir.abi import kept_by_call
from dagisel.mir.forms import ALLOCATED, PHYSICAL, Stage
from dagisel.mir.model import CALL_SITE, EXACT, IS_ASSEMBLY, QUADS, WAVE, Frame, MachineFunction, is_tail_call
from dagisel.mir.parse_code import CodeReader
from dagisel.mir.registers import bits_of, noted
from dagisel.mir.words import Notes, has_shape, read_name, read_register_set, read_value, split_words
from dagisel.options import Options
from dagisel.target.chips import MAX_LDS_BYTES, MAX_SGPRS, MAX_VGPRS
from dagisel.target.choice import chip_named
from dagisel.target.subtarget import GRAPHICS_STAGES, Subtarget

_SIZE: Final = range(1 << 32)
_HALF_SIZE: Final = range(1 << 31)
_USER_SGPRS: Final = ("dispatch_ptr", "queue_ptr", "kernarg_segment_ptr", "dispatch_id")
# Of each directive's JSON value. Any other that sets a property takes true or false.
_SHAPES: Final[dict[str, object]] = {
    ".source": (str, str, str, _SIZE), ".inlined": (str, str, str, _SIZE, str, _SIZE, _SIZE, _SIZE),
    ".features": str, ".attribute": (str, str), ".required_size": (range(1, 1025),) * 3, ".unknown_mode": _SIZE,
    ".argument": dict, ".metadata": dict,
    ".callees": [str], ".spills": (_SIZE, _SIZE), ".lane_vgprs": [range(MAX_VGPRS)],
    ".first_save_lane": _SIZE, ".saved_sgprs": [range(MAX_SGPRS)], ".frame.size": _SIZE, ".frame.outgoing": _SIZE,
    ".kernarg_bytes": _SIZE, ".kernarg_align": range(1, 1 << 32), ".lds_bytes": range(MAX_LDS_BYTES + 1),
    ".lds_reach": range(MAX_LDS_BYTES + 1), ".input_registers": (range(MAX_SGPRS), range(MAX_VGPRS)),
    ".pixel_inputs": (range(1 << 16),) * 2, ".frame.own_results": range(MAX_VGPRS),
    ".frame.call_results": range(MAX_VGPRS),
    ".user_sgprs": [frozenset(_USER_SGPRS)], ".workgroup_ids": [frozenset("xyz")], ".workitem_ids": range(3),
}  # fmt: skip
_SETTINGS: Final = ("target", "triple", "code_object_version", "after")
_DIRECTIVE: Final = re.compile(r"\s*(\.[a-z_.]+)\s+((?:\"(?:\\.|[^\"\\])*\"|[^;\"!])*)(?:;.*)?")


class MachineModule:
    """`data` is a program with all but its functions. `lines` has where each function and each of its blocks start."""

    def __init__(self, data: Program, after: str) -> None:
        self.data = data
        self.after = after
        self.functions: list[MachineFunction] = []
        self.lines: dict[str, list[int]] = {}


def read_machine_ir(text: str, file: str, options: Options, stages: dict[str, Stage]) -> MachineModule:
    """`stages` has the passes that the text may stand after."""
    reader = _Reader(text, options, stages)
    try:
        return reader.module()
    except DagiselError as error:
        raise CompileError(error.message, file, reader.line) from None
    except Unsupported as refusal:
        raise CompileError(str(refusal), file, reader.line) from None


def _symbol(words: list[str]) -> tuple[Symbol, Notes]:
    name = read_name(words[1][1:]) if words[1:] and words[1].startswith("@") else ""
    if not name or re.search(r"[\0\ud800-\udc7f\udd00-\udfff]", name):
        raise TextError(f"{words[0]} needs a name, such as @main")
    notes = Notes(words[2:])
    binding, visibility = notes.one_of(("local", "weak"), "global"), notes.one_of(("hidden", "protected"), "default")
    return Symbol(name, binding, visibility), notes


class _Reader:
    def __init__(self, text: str, options: Options, stages: dict[str, Stage]) -> None:
        self.options = options
        self.stages = stages
        lines = enumerate(text.replace("\r\n", "\n").split("\n"), 1)
        self.pending = [(at, line) for at, line in lines if line.strip(", \t\r") and line.strip()[:1] != ";"][::-1]
        self.line = 1
        self.symbols: set[str] = set()
        self.alias_lines: list[int] = []
        self.references: list[tuple[int, str]] = []

    def _next_is(self, keywords: tuple[str, ...]) -> bool:
        return bool(self.pending) and self.pending[-1][1].split()[:1] in [[keyword] for keyword in keywords]

    def _words(self) -> list[str]:
        self.line, line = self.pending.pop()
        return split_words(line) or [""]

    def module(self) -> MachineModule:
        if not self.pending or self._words() != ["dagisel-mir", str(syntax.VERSION)]:
            raise TextError(f"the first line must be `dagisel-mir {syntax.VERSION}`: no other version can be read")
        module = self._settings()
        data = module.data
        if self._next_is(("printf",)):
            data.printf = read_value(" ".join(self._words()[1:]), [str], "printf")
        if self._next_is(("pal",)):
            digits = "".join(self._words()[1:])
            if not re.fullmatch(r"(?:[0-9a-fA-F]{2})+", digits):
                raise TextError("pal takes two hexadecimal digits for each byte")
            data.pal = bytes.fromhex(digits)
        elif self._next_is(("pal_registers",)):
            data.pal_registers = read_value(" ".join(self._words()[1:]), [range(1 << 32)], "pal_registers")
        if self._next_is(("assembly",)):
            data.assembly = read_value(" ".join(self._words()[1:]), str, "assembly")
        while self.pending:
            words = self._words()
            if words[0] not in ("kernel", "function", "variable", "alias", "undefined"):
                raise TextError(f"expected kernel, function, variable, alias or undefined, not `{words[0]}`")
            symbol, notes = _symbol(words)
            if symbol.name in self.symbols:
                raise TextError(f"@{symbol.name} is defined twice")
            self.symbols.add(symbol.name)
            convention = notes.name("convention", "ccc") if words[0] == "function" else "amdgpu_kernel"
            if words[0] == "variable":
                data.variables.append(self._variable(symbol, notes))
            elif words[0] == "alias":
                offset = notes.number("offset", 0, -(1 << 63), (1 << 63) - 1)
                data.aliases.append(Alias(symbol, notes.name("of"), offset))
                self.alias_lines.append(self.line)
            elif words[0] == "undefined":
                data.undefined.append(symbol)
            notes.finish()
            if words[0] in ("kernel", "function"):
                self._function(module, symbol, convention)
        self._check_aliases(module)
        for line, name in self.references:
            if name not in self.symbols:
                self.line = line
                raise TextError(f"nothing is named @{name}: declare it with `undefined @{name}`")
        return module

    def _check_aliases(self, module: MachineModule) -> None:
        defined = {*module.lines, *[variable.symbol.name for variable in module.data.variables]}
        aliased = {alias.name: name for alias, name, _ in module.data.aliases}
        for line, (alias, name, _) in zip(self.alias_lines, module.data.aliases, strict=True):
            passed = {alias.name}
            while name in aliased and name not in passed:
                passed.add(name)
                name = aliased[name]
            if name not in defined:
                self.line = line
                raise TextError(f"the alias @{alias.name} must lead to a function or a variable")

    def _settings(self) -> MachineModule:
        options = self.options
        given = {"target": options.mcpu.partition(":")[0], "triple": options.mtriple}
        settings = {"triple": syntax.DEFAULT_TRIPLE, "after": "select"} | {
            key: given[key] for key in given if given[key]
        }
        version = syntax.DEFAULT_CODE_OBJECT
        while self._next_is(_SETTINGS):
            key, *values = self._words()
            if len(values) != 1:
                raise TextError(f"{key} takes one word")
            value = settings[key] = read_name(values[0])
            if given.get(key, "") not in ("", value):
                raise TextError(f"the {key} is {value}, which the option's {given[key]} contradicts")
            if key == "target":
                chip_named(value)
            elif key == "code_object_version":
                version = read_integer(value, 4, 6)
            elif key == "after" and value not in self.stages:
                raise TextError(f"`after` takes one of {', '.join(self.stages)}")
        if "target" not in settings:
            raise TextError("the text names no chip: add a line `target gfx1100`, or choose one with -mcpu")
        if not re.fullmatch(r"amdgcn[\w.-]*", settings["triple"], re.ASCII):
            raise TextError(f"the target {settings['triple']} is not supported: dagisel compiles for amdgcn")
        data = Program(chip_named(settings["target"]), settings["triple"], version, [], [], [])
        return MachineModule(data, options.start_after or settings["after"])

    def _variable(self, symbol: Symbol, notes: Notes) -> Variable:
        digits = notes.word("data")
        if not re.fullmatch(r"(?:[0-9a-fA-F]{2})*", digits):
            raise TextError("data is two hexadecimal digits for each byte")
        data, is_constant = bytes.fromhex(digits), notes.flag("constant")
        is_stored = data or is_constant or "pointers" in notes.left
        size = notes.number("size", len(data), len(data), 1 << (30 if is_stored else 40))
        align = notes.number("align", 4, 1, 1 << 24)
        if align & align - 1:
            raise TextError("an alignment is a power of two")
        pointers = notes.value("pointers", [(range(size - 7), str, range(-(1 << 63), 1 << 63))]) or []
        self.references += [(self.line, name) for _, name, _ in pointers]
        data = data.ljust(size, b"\0") if data or pointers else data
        section = notes.word("section")
        cannot_hold = section == ".bss" and data or section == ".rodata" and pointers
        if cannot_hold or section and not re.fullmatch(SECTION_NAME, section):
            raise TextError(f"the variable cannot be in a section named {section}")
        places = [(at, name, addend) for at, name, addend in pointers]
        return Variable(symbol, size, align, is_constant, data, places, section)

    def _directives(self) -> list[tuple[int, str, Any]]:
        found = []
        while self.pending and (directive := _DIRECTIVE.fullmatch(self.pending[-1][1])):
            self.line, name, text = self.pending.pop()[0], directive[1], directive[2].strip()
            if name.rpartition(".")[2] in syntax.REGISTER_SETS:
                found.append((self.line, name, read_register_set(text)))
            else:
                found.append((self.line, name, read_value(text, _SHAPES.get(name, bool), name)))
        return found

    def _subtarget(
        self, data: Program, name: str, convention: str, directives: list[tuple[int, str, Any]]
    ) -> Subtarget:
        """From a function with no body that has these attributes, so that they mean what they do in the IR."""
        values = {directive: value for _, directive, value in directives}
        function = Function(Global(name))
        function.convention = convention
        function.attributes = dict([value for _, directive, value in directives if directive == ".attribute"])
        function.attributes["target-features"] = values.get(".features", "")
        size = ", ".join([f"i32 {count}" for count in values.get(".required_size", ())])
        function.metadata = "!reqd_work_group_size !0" if size else ""
        module, unknown = Module(f"\n!0 = !{{{size}}}"), values.get(".unknown_mode", 0)
        options = self.options._replace(retarget=False)
        own = Subtarget(data.chip, data.triple, module, function, options._replace(mattr=""), unknown)
        asked = Subtarget(data.chip, data.triple, module, function, options, unknown)
        if ".features" in values and (own.wave_size, own.cu_mode) != (asked.wave_size, asked.cu_mode):
            raise TextError(f"-mattr={options.mattr} contradicts the features that this code was made for")
        return asked

    def _function(self, module: MachineModule, symbol: Symbol, convention: str) -> None:
        first, directives = self.line, self._directives()
        self.line = first
        subtarget = self._subtarget(module.data, symbol.name, convention, directives)
        machine = MachineFunction(symbol, convention, subtarget, Frame(False))
        machine.frame.is_entry = machine.is_entry
        properties = syntax.properties(machine)
        frames: list[SourceFrame] = []
        for line, directive, value in directives:
            self.line = line
            if directive in properties:
                setattr(*properties[directive], value)
            elif directive == ".argument" and machine.is_kernel:
                _add_argument(machine, value)
            elif directive in (".source", ".inlined"):
                frames.append(_source_frame(value, frames))
            elif directive == ".metadata" and machine.is_kernel:
                _add_metadata(machine, value)
            elif directive not in (".features", ".attribute", ".required_size", ".unknown_mode"):
                raise TextError(f"{'a kernel' if machine.is_kernel else 'a function'} has no directive {directive}")
            if directive == ".callees":
                self.references += [(self.line, name) for name in value]
            elif directive in (".user_sgprs", ".workgroup_ids"):
                if value != [name for name in (*_USER_SGPRS, *"xyz") if name in value]:
                    raise TextError("each comes once, in the order that the hardware gives them registers")
        stage = self.stages[module.after]
        code = CodeReader(machine, stage.form)
        code.frames = frames
        try:
            while self.pending and not self._next_is(("kernel", "function", "variable", "alias", "undefined")):
                code.line = self.pending[-1][0]
                code.read(self._words(), self.line)
            code.finish()
        finally:
            self.line = code.line or first
        if not machine.all_labels():
            raise TextError(f"@{symbol.name} has no code")
        machine.source = frames[0] if frames else None
        self._complete(machine, stage, {directive for _, directive, _ in directives})
        module.functions.append(machine)
        module.lines[symbol.name] = [first, *code.block_lines]

    def _complete(self, machine: MachineFunction, stage: Stage, given: set[str]) -> None:
        """What the text need not say. Where it cannot be known, the safe thing is taken."""
        frame, launch = machine.frame, machine.launch
        machine.is_graphics |= machine.convention in GRAPHICS_STAGES or machine.wide_vgprs != 0
        for inst in machine.instructions():
            assert inst.location is not None
            if inst.op in lanes.PSEUDOS or inst.op.unit in (EXPORT, LDS_DIRECT) or inst.flags & (EXACT | QUADS | WAVE):
                machine.is_graphics |= not inst.flags & IS_ASSEMBLY
            for use in inst.uses:
                if isinstance(use, Address) and isinstance(use.target, str):
                    self.references.append((inst.location.ordinal, use.target))
            if inst.op is CALL_SITE or inst.op.name == "s_swappc_b64":
                frame.has_calls |= not is_tail_call(inst)
                machine.calls_unknown |= not machine.callees
            if stage.form == PHYSICAL:
                noted(inst)
            if stage.form >= ALLOCATED and ".used" not in given and CALL_SITE.name not in stage.gone:
                machine.used |= bits_of([each for each in inst.defs + inst.moves if each.code >= 0])
        if frame.has_calls and frame.kept_sgprs < 0:
            frame.kept_sgprs = kept_by_call("ccc")
        ends = [int(argument[".offset"]) + int(argument[".size"]) for argument in launch.arguments]
        launch.kernarg_bytes = max([launch.kernarg_bytes, *ends])


def _source_frame(written: list[Any], earlier: list[SourceFrame]) -> SourceFrame:
    name, linkage_name, file, line, *call = written
    if call[3] >= len(earlier) if call else earlier:
        raise TextError("a function has one .source, and then each .inlined frame after its caller")
    return SourceFrame(name, linkage_name, file, line, (call[0], call[1], call[2], earlier[call[3]]) if call else None)


def _add_metadata(machine: MachineFunction, written: dict[str, Any]) -> None:
    for key, value in written.items():
        if not re.fullmatch(r"[a-z_]+", key) or not any(has_shape(value, shape) for shape in (_SIZE, [_SIZE], str)):
            raise TextError("the metadata's keys are words, and their values are numbers, lists of them, or strings")
        machine.launch.properties[f".{key}"] = value


def _add_argument(machine: MachineFunction, written: dict[str, Any]) -> None:
    arguments = machine.launch.arguments
    size = written.get("size", -1)
    if not all(re.fullmatch(r"[a-z_]+", key) and isinstance(value, int | str) for key, value in written.items()):
        raise TextError("an argument's keys are words, and their values are numbers, strings, true or false")
    end = int(arguments[-1][".offset"]) + int(arguments[-1][".size"]) if arguments else 0
    if not has_shape([size, written.get("offset", end)], (_HALF_SIZE, _HALF_SIZE)):
        raise TextError("an argument needs its size in bytes, and its offset is a number of bytes too")
    align = min(size & -size, 8) or 1
    whole: dict[str, Any] = {"offset": end + -end % align, "size": size, "value_kind": "by_value"} | written
    arguments.append({f".{key}": value for key, value in whole.items()})
