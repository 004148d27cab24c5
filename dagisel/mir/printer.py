"""Machine IR to text (docs/machine-ir.md). Whatever has its default is left out."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Final

from dagisel.emit.program import Program, Symbol
from dagisel.ir.debug import SourceFrame
from dagisel.isa import syntax as assembly
from dagisel.isa.inst import CONSTANT, VCC, VGPR, Address, Inst, Label, Operand
from dagisel.isa.printer import format_immediate, format_source, register_name
from dagisel.isa.table import VALU, Opcode
from dagisel.mir import syntax
from dagisel.mir.access import Access
from dagisel.mir.forms import ALLOCATED, PHYSICAL, SELECTED
from dagisel.mir.model import (
    GLUED,
    INPUTS,
    ORDER,
    TERMINATORS,
    Frame,
    Group,
    MachineBlock,
    MachineFunction,
    MachineInst,
    Temp,
)
from dagisel.mir.statement import Statement

_NOTES_COLUMN: Final = 72
_BITS: Final = ("glc", "slc", "dlc", "tfe", "offen", "idxen", "clamp", "unorm", "r128", "a16", "d16", "lwe")
_NEUTRAL_AT_ZERO: Final = (*_BITS, "offset", "offset0", "offset1", "th", "scope", "inverted")
_WORD: Final = Opcode("word", "PSEUDO", "-", "x.b32", 0, "0")  # how an operand that no row describes is spelled


def _name(text: str) -> str:
    return text if re.fullmatch(r"[%@]?[\w.$-]+", text, re.ASCII) else json.dumps(text)


def _register_set(registers: int) -> str:
    words = []
    code = 0
    while registers >> code:
        size = 0
        while registers >> code + size & 1 and (not size or code + size < VCC or code >= VGPR):
            size += 1
        words += [register_name(code, size)] if size else []
        code += size or 1
    return "+".join(words) or "none"


def _symbol(symbol: Symbol) -> list[str]:
    words = ["@" + (_name(symbol.name) if symbol.name[:1] not in "%@" else json.dumps(symbol.name))]
    return words + [word for word in (symbol.binding, symbol.visibility) if word not in ("global", "default")]


def module_text(data: Program, after: str, functions: list[str]) -> str:
    """`functions` are their texts."""
    lines = [f"dagisel-mir {syntax.VERSION}", f"target {data.chip.name}"]
    lines += [f"triple {_name(data.triple)}"] if data.triple != syntax.DEFAULT_TRIPLE else []
    if data.code_object_version != syntax.DEFAULT_CODE_OBJECT:
        lines.append(f"code_object_version {data.code_object_version}")
    lines.append(f"after {after}")
    lines += [f"printf {json.dumps(data.printf)}"] if data.printf is not None else []
    lines += [f"pal {data.pal.hex()}"] if data.pal else []
    lines += [f"pal_registers {json.dumps(data.pal_registers)}"] if data.pal_registers is not None else []
    lines += [f"assembly {json.dumps(data.assembly)}"] if data.assembly else []
    for variable in data.variables:
        words = ["variable", *_symbol(variable.symbol), f"size={variable.size}", f"align={variable.align}"]
        words += ["constant"] * variable.constant + [f"data={variable.data.hex()}"] * bool(variable.data)
        words += [f"section={variable.named_section}"] * bool(variable.named_section)
        lines.append(" ".join(words + [f"pointers={json.dumps(variable.pointers)}"] * bool(variable.pointers)))
    for alias, name, offset in data.aliases:
        lines.append(" ".join(["alias", *_symbol(alias), f"of={_name(name)}"] + [f"offset={offset}"] * bool(offset)))
    lines += [" ".join(["undefined", *_symbol(symbol)]) for symbol in data.undefined]
    return "\n".join(["".join(f"{line}\n" for line in lines), *functions])


class Printer:
    """Of one function in one form. `line_of` finds the IR's line for a location's ordinal."""

    def __init__(self, machine: MachineFunction, form: int, line_of: Callable[[int], int] | None = None) -> None:
        self.machine = machine
        self.form = form
        self.line_of = line_of
        self.frames = _source_frames(machine)
        self.names = {label: f".L{label.index}" for label in machine.all_labels()}
        self.block_names = [f"bb{block.index}" for block in machine.blocks]
        for block, name in zip(machine.blocks, self.block_names, strict=True):
            self.names.update(zip(block.labels, (name, f".body{block.index}", f".tail{block.index}")))

    def text(self) -> str:
        machine = self.machine
        lines = list(self._header())
        starts = {block.labels[0]: block for block in machine.blocks}
        block = None
        for label in machine.all_labels():
            block = starts.get(label, block)
            lines += self._label(label, starts.get(label))
            for inst in label.insts:
                assert isinstance(inst, MachineInst)
                line = "+ " if inst.flags & GLUED and self.form < ALLOCATED else "  "
                if isinstance(inst.partner, MachineInst):
                    line = self._noted(line + self.instruction(inst), inst, 0) + " :: "
                    inst = inst.partner
                lines.append(self._noted(line + self.instruction(inst, block), inst))
        return "".join(f"{line}\n" for line in lines)

    def _header(self) -> Iterator[str]:
        machine, subtarget = self.machine, self.machine.subtarget
        kind = "kernel" if machine.convention == "amdgpu_kernel" else "function"
        convention = (
            [] if machine.convention in ("amdgpu_kernel", "ccc") else [f"convention={_name(machine.convention)}"]
        )
        yield " ".join([kind, *_symbol(machine.symbol), *convention])
        is_open = subtarget.mode_is_open and (machine.launch.lds_bytes or machine.launch.lds_reach)
        mode = "" if is_open else ",+cumode" if subtarget.cu_mode else ",-cumode"
        others = "".join([f",{word}" for word in subtarget.feature_words])
        yield f'  .features "+wavefrontsize{subtarget.wave_size}{mode}{others}"'
        for key, value in subtarget.attributes.items():
            if value and key.startswith(("amdgpu-", "denormal-")) or key == "amdgpu-ps-wqm-outputs":
                yield f"  .attribute {json.dumps([key, value])}"
        if subtarget.required_size:
            yield f"  .required_size {list(subtarget.required_size)}"
        if subtarget.unknown_mode:
            yield f"  .unknown_mode {subtarget.unknown_mode}"
        plain = MachineFunction(machine.symbol, machine.convention, subtarget, Frame(machine.is_entry))
        defaults = syntax.properties(plain)
        for directive, (owner, name) in syntax.properties(machine).items():
            setting = getattr(owner, name)
            if setting != getattr(*defaults[directive]):
                yield f"  {directive} {_register_set(setting) if name in syntax.REGISTER_SETS else json.dumps(setting)}"
        for key, entry in machine.launch.properties.items():
            yield f"  .metadata {json.dumps({key[1:]: entry})}"
        for frame in self.frames:
            described: list[str | int] = [frame.name, frame.linkage_name, frame.file, frame.line]
            if frame.call is None:
                yield f"  .source {json.dumps(described)}"
            else:
                yield f"  .inlined {json.dumps([*described, *frame.call[:3], self.frames[frame.call[3]]])}"
        for argument in machine.launch.arguments:
            yield f"  .argument {json.dumps({key[1:]: value for key, value in argument.items()})}"

    def _label(self, label: Label, block: MachineBlock | None) -> list[str]:
        notes = []
        if block is not None and self.form > SELECTED:
            notes.append(f"succs=[{' '.join([self.block_names[index] for index in block.succs])}]")
            notes += ["diverges"] * block.diverges
        if name := self.machine.label_names.get(label):
            notes.append(f"from={_name(name)}")
        lines = [f"{self.names[label]}:" + (f" ! {' '.join(notes)}" if notes else "")]
        if block is not None and block.phis:
            lines.append(f"  {', '.join([self.operand(phi) for phi in block.phis])} = phi")
        return lines

    def operand(self, operand: Operand, inst: Inst | None = None, position: int = 0) -> str:
        if isinstance(operand, Address):
            target = operand.target
            name = _symbol(Symbol(target))[0] if isinstance(target, str) else self.names[target]
            return f"{name}{'@got' * operand.got}@{'hi' if operand.high else 'lo'}"
        if operand.bank == CONSTANT:
            if inst is None or position >= len(inst.op.sources):
                inst, position = Inst(_WORD, [], [operand]), 0
            return format_source(inst, position, "")
        if self.form < PHYSICAL and isinstance(operand, Temp):
            return repr(operand) if self.form < ALLOCATED else f"{operand!r}({register_name(operand.code)})"
        if self.form < PHYSICAL and isinstance(operand, Group):
            return f"[{' '.join([self.operand(part) for part in operand.parts])}]"
        return register_name(operand.code, operand.size)

    def instruction(self, inst: MachineInst, block: MachineBlock | None = None) -> str:
        """Without its notes. A branch pseudo-instruction needs its block, which knows the successors."""
        results = [self.operand(result) for result in inst.defs]
        sources = [self.operand(use, inst, position) for position, use in enumerate(inst.uses)]
        (sources if inst.op is INPUTS else results).extend([self.operand(place) for place in inst.moves])
        if inst.target is not None:
            sources.append(self.names[inst.target])
        elif inst.op in TERMINATORS and block is not None:
            sources += [self.block_names[index] for index in block.succs]
        if (kind := assembly.immediate_kind(inst.op)) and ("simm16" in inst.fields or syntax.needs_immediate(inst.op)):
            sources.append(format_immediate(kind, inst.fields.get("simm16", 0) & 0xFFFF, self.machine.subtarget.isa))
        text = " ".join(filter(None, [inst.op.name, ", ".join(sources), *_fields(inst)]))
        return f"{', '.join(results)} = {text}" if results else text

    def _noted(self, text: str, inst: MachineInst, column: int = _NOTES_COLUMN) -> str:
        notes = [name for name, flag in syntax.FLAGS.items() if inst.flags & flag]
        if inst.tied != syntax.implied_tie(inst) and self.form < PHYSICAL:
            notes.append(f"tied={inst.tied}")
        notes += _access_notes(inst.access) if inst.access is not None else []
        notes += _statement_notes(inst) if isinstance(inst, Statement) else []
        notes += [f"by={_name(inst.reason)}"] if inst.reason and inst.reason != syntax.WRITTEN else []
        if (location := inst.location) is not None:
            notes += [f"from={_name(location.value)}"] if location.value else []
            if line := self.line_of(location.ordinal) if self.line_of else location.line:
                notes.append(f"line={line}")
            if point := location.source_point():
                notes.append(f"source={json.dumps(point[:3])}")
                notes += [f"inlined={number}"] if (number := self.frames.get(point[3])) else []
        return f"{text:<{column}} ! {' '.join(notes)}" if notes else text


def _source_frames(machine: MachineFunction) -> dict[SourceFrame, int]:
    """Numbered from the function's own, each after its caller."""
    if machine.source is None:
        return {}
    numbers = {machine.source: 0}
    for inst in [half for whole in machine.instructions() for half in (whole, whole.partner)]:
        location = inst.location if isinstance(inst, MachineInst) else None
        point = location.source_point() if location is not None else None
        new = []
        while point is not None and point[3] not in numbers:
            new.append(point[3])
            point = point[3].call
        for frame in reversed(new):
            numbers[frame] = len(numbers)
    return numbers


def _fields(inst: Inst) -> Iterator[str]:
    for name, value in inst.fields.items():
        if name == "simm16" or not value and name in _NEUTRAL_AT_ZERO and inst.op.unit != VALU:
            continue
        if name in _BITS and value == 1:
            yield name
        elif name == "scope":
            yield f"scope:{assembly.SCOPES[value]}"
        elif name == "th":
            yield f"th:{assembly.hint_name(inst.op, value, inst.fields.get('scope', 0))}"
        elif name == "busy":
            yield f"busy:{_register_set(value)}"
        elif inst.op is ORDER:
            yield from [counter for counter, bit in syntax.COUNTERS.items() if value & bit]
        else:
            yield f"{name}:{int(value)}"


def _access_notes(access: Access) -> list[str]:
    notes = [f"space={next(name for name, space in syntax.SPACES.items() if space == access.space)}"]
    notes += [f"object={_name(access.target)}"] if access.target is not None else []
    notes += [f"align={access.align}"] if access.align != 4 and access.family else []
    notes += [flag for flag in syntax.ACCESS_FLAGS if getattr(access, flag)]
    notes += [f"cache_bits={access.cache_bits}"] if access.cache_bits else []
    if (ordering := access.ordering) is not None:
        notes.append(syntax.ORDERINGS[4 if ordering.sequential else ordering.acquire + 2 * ordering.release])
        notes += [f"scope={_name(ordering.scope)}"] if ordering.scope else []
    return notes


def _statement_notes(statement: Statement) -> list[str]:
    notes = [f"text={json.dumps(statement.text)}", f"places={json.dumps(statement.places)}"]
    notes += [f"ties={json.dumps(list(statement.ties.items()))}"] if statement.ties else []
    notes += [f"early={statement.early}"] if statement.early else []
    notes += [f"taken_before={_register_set(statement.taken_before)}"] if statement.taken_before else []
    return notes + ([f"taken_after={_register_set(statement.taken_after)}"] if statement.taken_after else [])
