"""Reads a function's labels and instructions (docs/machine-ir.md). The verifiers then judge what they say."""

import re
from typing import Final

from dagisel.errors import TextError
from dagisel.ir.debug import SourceFrame
from dagisel.ir.model import Ordering
from dagisel.ir.types import FLAT, GLOBAL, LOCAL, PRIVATE, RESOURCE
from dagisel.isa.assemble import assemble
from dagisel.isa.expressions import read_integer
from dagisel.isa.inst import CONSTANT, NO_ADDRESS, NULL, SCALAR, VECTOR, VGPR, Address, Label, Operand
from dagisel.isa.shapes import constant_type, width_of
from dagisel.isa.syntax import immediate_kind
from dagisel.isa.table import ATOMIC, BRANCH, LOAD, PSEUDO, STORE, VMEM, Opcode, is_instruction
from dagisel.isa.words import is_modifier, read_constant, read_immediate, read_modifier, read_register
from dagisel.mir import syntax
from dagisel.mir.access import Access
from dagisel.mir.blocks import head_length, tail_start
from dagisel.mir.forms import ALLOCATED, PHYSICAL, SELECTED
from dagisel.mir.lanes import INIT_EXEC
from dagisel.mir.location import Location
from dagisel.mir.model import (
    EDGE,
    FENCE,
    GLUED,
    INPUTS,
    IS_ASSEMBLY,
    MASKED,
    ORDER,
    OUTPUTS,
    RELOAD,
    RETURN,
    SPILL,
    TERMINATORS,
    Group,
    MachineBlock,
    MachineFunction,
    MachineInst,
    Temp,
    machine_inst,
)
from dagisel.mir.statement import ASSEMBLY, Statement
from dagisel.mir.words import Notes, read_name, read_register_set

_TEMP: Final = re.compile(r"%([sv])([0-9]{1,9}|\.[\w.]+)(?:\((\w+)\))?")
_ADDRESS: Final = re.compile(r"(.+?)(@got)?@(lo|hi)")
_RAW_FIELD: Final = re.compile(r"([a-z_0-9]+):(-?[0-9]\w*)")
_RAW_FIELDS: Final = frozenset(
    "neg abs op_sel op_sel_hi neg_hi clamp omod e64 dpp_ctrl dpp8 length glc slc dlc tfe offen idxen simm16 "
    "target done row_en attribute wait_exp wait_va_vdst wait_vm_vsrc".split()
)
_PSEUDO_FIELDS: Final = {
    EDGE: ("inverted", "busy"), SPILL: ("slot",), RELOAD: ("slot",), RETURN: ("gone",),
    INIT_EXEC: ("low", "high", "sgpr", "shift"),
}  # fmt: skip
_SPACES: Final = {
    "ds": LOCAL,
    "scratch": PRIVATE,
    "flat": FLAT,
    "": FLAT,
    "buffer": RESOURCE,
    "tbuffer": RESOURCE,
    "image": RESOURCE,
}
_ACCESS_NOTES: Final = frozenset(("space", "object", "align", "cache_bits", *syntax.ACCESS_FLAGS, *syntax.ORDERINGS))


def _split_notes(words: list[str]) -> tuple[list[str], Notes]:
    end = words.index("!") if "!" in words else len(words)
    return words[:end], Notes(words[end + 1 :])


class CodeReader:
    def __init__(self, machine: MachineFunction, form: int) -> None:
        self.machine = machine
        self.form = form
        self.isa = machine.subtarget.isa
        self.line = 0
        self.frames: list[SourceFrame] = []  # the function's own, and then those that are inlined
        self.block_lines: list[int] = []
        self._temps: dict[str, Temp] = {}
        self._labels: dict[str, Label] = {}
        self._unplaced: dict[str, int] = {}  # the line that first names each label that is yet to come
        self._succs: dict[int, list[Label]] = {}
        self._in_parts: set[int] = set()  # the blocks whose text says where the body starts
        self._current: Label | None = None

    def read(self, words: list[str], line: int) -> None:
        self.line = line
        if words[0].endswith(":") and words[1:2] in ([], ["!"]):
            self._start_label(words[0][:-1], Notes(words[2:]))
            return
        if self._current is None or self._current.insts and self._current.insts[-1].op.effects & BRANCH:
            self._place(self.machine.label(), starts_block=self._current is None)
        assert self._current is not None
        if words[-2:] == ["=", "phi"]:
            self._phis(words[:-2])
            return
        is_glued = words[0] == "+"
        words = words[is_glued:]
        middle = words.index("::") if "::" in words else len(words)
        first, notes = _split_notes(words[:middle])
        second, second_notes = _split_notes(words[middle + 1 :])
        if self._is_assembler_syntax(first):
            inst = self._assembled(first + ["::"] * bool(second) + second)
        else:
            inst = self._instruction(first)
            inst.partner = self._instruction(second) if middle < len(words) else None
        self._annotate(inst, notes)
        if isinstance(inst.partner, MachineInst):
            self._annotate(inst.partner, second_notes)
        inst.flags |= GLUED * is_glued
        self._current.insts.append(inst)

    def _label(self, name: str) -> Label:
        if name not in self._labels:
            if not re.fullmatch(r"[A-Za-z_.$][\w.$]*", name):
                raise TextError(f"`{name}` cannot be a label")
            self._labels[name] = self.machine.label()
            self._unplaced[name] = self.line
        return self._labels[name]

    def _place(self, label: Label, starts_block: bool) -> None:
        blocks = self.machine.blocks
        if self.form == PHYSICAL:
            self.machine.labels.append(label)
        elif starts_block or not blocks:
            blocks.append(MachineBlock(len(blocks), label))
            self.block_lines.append(self.line)
        else:
            blocks[-1].labels.append(label)
        self._current = label

    def _start_label(self, name: str, notes: Notes) -> None:
        label = self._label(name)
        if self._unplaced.pop(name, None) is None:
            raise TextError(f"the label {name} is defined twice")
        self._place(label, starts_block=not name.startswith("."))
        if written := notes.name("from"):
            self.machine.label_names[label] = written
        block = self.machine.blocks[-1] if self.form > SELECTED and self.form < PHYSICAL else None
        if block is not None and label is block.labels[0]:
            block.diverges = notes.flag("diverges")
            if succs := notes.word("succs"):
                self._succs[block.index] = [self._label(word) for word in succs.strip("[]").replace(",", " ").split()]
        elif block is not None and name.startswith(".body") and len(block.labels) == 2:
            self._in_parts.add(block.index)
        notes.finish()

    def _phis(self, words: list[str]) -> None:
        block = self.machine.blocks[-1] if self.machine.blocks else None
        if block is None or len(block.labels) > 1 or block.labels[0].insts:
            raise TextError("phis come first in a block, and only until the `moves` pass")
        block.phis += [self._temp(word) for word in words]

    def _temp(self, word: str) -> Temp:
        named = _TEMP.fullmatch(word)
        if named is None:
            raise TextError(f"`{word}` is no temp: those are spelled %v1, %s2 or %v.name")
        if self.form == PHYSICAL:
            raise TextError(f"{word} is a temp, and after the `moves` pass there are only registers")
        bank = VECTOR if named[1] == "v" else SCALAR
        number = int(named[2]) if named[2].isdigit() else -1
        temp = self._temps.setdefault(named[1] + (named[2] if number < 0 else str(number)), Temp(bank, number))
        if named[3]:
            place = read_register(named[3])
            if self.form != ALLOCATED:
                raise TextError(f"{word} has a register before allocation")
            if place is None or (place.bank, place.size) != (bank, 1) or temp.code not in (-1, place.code):
                raise TextError(f"{word} cannot be in that register")
            temp.code = place.code
        return temp

    def _register(self, word: str) -> Operand | None:
        if word.startswith("%"):
            return self._temp(word)
        if word.startswith("[") and word.endswith("]"):
            parts = [self._temp(part) for part in word[1:-1].replace(",", " ").split()]
            if len(parts) < 2:
                raise TextError(f"the group {word} needs at least two temps")
            return Group(parts)
        return read_register(word)

    def _source(self, word: str, op: Opcode, position: int) -> Operand:
        slot = op.sources[position] if position < len(op.sources) else None
        if word == "off" and slot is not None and slot.type == "addr":
            return NO_ADDRESS
        if address := _ADDRESS.fullmatch(word):
            target = read_name(address[1][1:]) if word.startswith("@") else self._label(address[1])
            return Address(target, address[3] == "hi", bool(address[2]))
        type = constant_type(op, position) if slot is not None else "b32"
        return self._register(word) or read_constant(word, type, slot is not None and slot.kind == "l")

    def _is_assembler_syntax(self, words: list[str]) -> bool:
        if self.form != PHYSICAL or not words or "=" in words or words[0] in syntax.PSEUDOS:
            return False
        op = self.isa.get(words[0])
        return op is None or bool(op.results) and not op.effects & ATOMIC

    def _assembled(self, words: list[str]) -> MachineInst:
        runs = assemble(self.isa, " ".join(words), self.machine.subtarget.wave_size, "text")
        if len(runs) != 1 or len(runs[0].insts) != 1:
            raise TextError("expected one instruction, or a label on a line of its own")
        return machine_inst(runs[0].insts[0])

    def _instruction(self, words: list[str]) -> MachineInst:
        start = words.index("=") + 1 if "=" in words else 0
        if start == len(words):
            raise TextError("expected an instruction")
        name, words, results = words[start], words[start + 1 :], words[: max(start - 1, 0)]
        op = syntax.PSEUDOS.get(name) or self.isa.get(name)
        if op is None:
            chip = self.isa.chip.name
            raise TextError(f"{chip} has no {name}" if is_instruction(name) else f"there is no instruction `{name}`")
        inst = Statement("") if op is ASSEMBLY else MachineInst(op, [], [])
        inst.fields = {}
        for word in results:
            result = self._register(word)
            if result is None:
                raise TextError(f"the result of {name} cannot be `{word}`")
            inst.defs.append(result)
        self._operands(inst, [word for word in words if not self._take_field(inst, word)])
        if op is INPUTS:
            inst.moves, inst.uses = inst.uses, []
        elif op is OUTPUTS or op is EDGE:
            inst.moves, inst.defs = inst.defs, []
        return inst

    def _take_field(self, inst: MachineInst, word: str) -> bool:
        op = inst.op
        name, _, text = word.partition(":")
        if op is ORDER and word in syntax.COUNTERS:
            inst.fields["counters"] = inst.fields.get("counters", 0) | syntax.COUNTERS[word]
            return True
        if not is_modifier(word) or op in TERMINATORS or op.effects & BRANCH:  # a label may be named `done`
            return False
        if op.unit == PSEUDO:
            if name not in _PSEUDO_FIELDS.get(op, ()):
                raise TextError(f"{op.name} has no field {name}")
            value = read_register_set(text) if name == "busy" else read_integer(text, 0, 0xFFFFFFFF)
        elif name in _RAW_FIELDS and _RAW_FIELD.fullmatch(word):
            value = read_integer(text, 0, 0xFFFFFF)
        else:
            name, value = read_modifier(word, op)
        if name in inst.fields:
            raise TextError(f"`{word}` repeats an earlier field")
        inst.fields[name] = value
        return True

    def _operands(self, inst: MachineInst, words: list[str]) -> None:
        op = inst.op
        if op in TERMINATORS:
            if self.form != SELECTED:
                raise TextError(f"{op.name} is replaced by the `exec` pass, so it cannot stand after that")
            self._succs[len(self.machine.blocks) - 1] = [self._label(word) for word in words[len(op.sources) :]]
            words = words[: len(op.sources)]
        kind = immediate_kind(op) if op.unit != PSEUDO else ""
        immediates = []
        for word in words:
            is_call = word.endswith(")") and not word.startswith(("lit(", "%")) or word == "|"
            if op.effects & BRANCH and inst.target is None:
                inst.target = self._label(word)
            elif kind and (is_call or len(inst.uses) >= len(op.sources) and self._register(word) is None):
                immediates.append(word)
            else:
                inst.uses.append(self._source(word, op, len(inst.uses)))
        if immediates:
            inst.fields["simm16"] = read_immediate(kind, [word.replace(" ", "") for word in immediates], self.isa)
        if op.unit == PSEUDO:
            return
        if syntax.needs_immediate(op) and "simm16" not in inst.fields:
            raise TextError(f"{op.name} needs its immediate")
        if len(inst.uses) < len(op.sources):
            raise TextError(f"{op.name} takes {len(op.sources)} operands")
        for is_result, operands in ((True, inst.defs[: len(op.results)]), (False, inst.uses[: len(op.sources)])):
            for at, operand in enumerate(operands):  # these have one name at any width
                if operand.code == NULL or operand.bank != CONSTANT and 128 <= operand.code < VGPR:
                    operand.size = width_of(inst, is_result, at, self.isa, self.machine.subtarget.wave_size)

    def _annotate(self, inst: MachineInst, notes: Notes) -> None:
        op = inst.op
        inst.flags = sum([flag for name, flag in syntax.FLAGS.items() if notes.flag(name)])
        if self.form < PHYSICAL:
            inst.tied = notes.number("tied", syntax.implied_tie(inst), -1, len(inst.uses) - 1)
        elif inst.flags & MASKED:
            inst.tied = syntax.implied_tie(inst)
        elif "fmac" in op.name and len(inst.uses) == len(op.sources) and not inst.flags & IS_ASSEMBLY:
            inst.uses += inst.defs[:1]
        needs_bits = op.unit == VMEM and op.effects & ATOMIC and self.form < ALLOCATED
        has_notes = not _ACCESS_NOTES.isdisjoint(notes.left)
        if (op.effects & (LOAD | STORE | ATOMIC) or op is FENCE) and (needs_bits or has_notes):
            inst.access = _access(op, notes)
        if isinstance(inst, Statement):
            _fill_statement(inst, notes)
            self.machine.has_assembly = True
            self.machine.named |= inst.taken_before | inst.taken_after
        inst.reason = notes.name("by", syntax.WRITTEN)
        point = notes.value("source", (str, range(1 << 32), range(1 << 32)))
        if point and not self.frames:
            self.frames.append(SourceFrame(self.machine.symbol.name, "", point[0], point[1]))
        inst.location = Location(notes.name("from"), self.line)
        if point:
            frame = self.frames[notes.number("inlined", 0, 0, len(self.frames) - 1)]
            inst.location.source_points = lambda _: (point[0], point[1], point[2], frame)
        inst.location.line = notes.number("line", 0)
        notes.finish()

    def finish(self) -> None:
        machine = self.machine
        for name, line in self._unplaced.items():
            self.line = line
            raise TextError(f"there is no label {name}")
        machine.temp_count = max([temp.number for temp in self._temps.values()], default=0)
        for temp in self._temps.values():
            temp.number = temp.number if temp.number >= 0 else machine.temp(temp.bank).number
        for inst in machine.instructions():
            for operand in inst.defs + inst.uses:
                operand.code = operand.parts[0].code if isinstance(operand, Group) else operand.code
        starts = {block.labels[0]: block.index for block in machine.blocks}
        for block in machine.blocks:
            self.line = self.block_lines[block.index]
            if block.index in self._succs:
                if any(label not in starts for label in self._succs[block.index]):
                    raise TextError("a successor must be a block, whose label starts with no dot")
                block.succs = [starts[label] for label in self._succs[block.index]]
            else:
                targets = [inst.target for label in block.labels for inst in label.insts]
                block.succs = list(dict.fromkeys([starts[target] for target in targets if target in starts]))
            for successor in block.succs:
                if successor <= block.index:
                    machine.blocks[successor].loop_last = block.index
            if self.form > SELECTED and block.index not in self._in_parts:
                self._split(block)

    def _split(self, block: MachineBlock) -> None:
        head, body, tail = block.labels[0], self.machine.label(), self.machine.label()
        first, last = 0 if block.index else head_length(head.insts), tail_start(head.insts)
        head.insts, body.insts, tail.insts = head.insts[:first], head.insts[first:last], head.insts[last:]
        block.labels[1:1] = [body, tail]


def _access(op: Opcode, notes: Notes) -> Access:
    family = syntax.family_of(op)
    space = notes.word("space")
    if space and space not in syntax.SPACES:
        raise TextError(f"the address space {space} is not one of {', '.join(syntax.SPACES)}")
    target = notes.name("object") or None
    access = Access(syntax.SPACES[space] if space else _SPACES.get(family, GLOBAL), target, 0, notes.number("align", 4))
    access.family = family
    for flag in syntax.ACCESS_FLAGS:
        setattr(access, flag, notes.flag(flag))
    access.cache_bits = notes.number("cache_bits", 0)
    if ordering := notes.one_of(syntax.ORDERINGS):
        access.ordering = Ordering([ordering], notes.name("scope"))
    return access


def _fill_statement(statement: Statement, notes: Notes) -> None:
    defs, uses = range(len(statement.defs)), range(len(statement.uses))
    statement.text = notes.name("text")
    places = notes.value("places", list)
    statement.places = [*[~at for at in defs], *uses] if places is None else places
    if not all(isinstance(place, str) or place in range(-len(defs), len(uses)) for place in statement.places):
        raise TextError("a place must be a text, a source's position, or the complement of a result's")
    statement.ties = dict(notes.value("ties", [(uses, defs)]) or [])
    statement.early = notes.value("early", [defs]) or []
    statement.taken_before = read_register_set(notes.word("taken_before", "none"))
    statement.taken_after = read_register_set(notes.word("taken_after", "none"))
