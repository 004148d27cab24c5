"""What a selection rule's instructions compute in one lane, by targets/meanings.txt."""

import re
from functools import cache, partial
from types import CodeType
from typing import Any, Final, NamedTuple

from dagisel.ir.floats import float_bits
from dagisel.ir.model import LOW_ONLY
from dagisel.ir.types import F16, F32, F64, I1, I32, I64, Type
from dagisel.isa.constants import constant, inline_constant
from dagisel.isa.formats import is_mix
from dagisel.isa.table import FLOAT_DOT, LOAD, SCC_OUT, STORE, TIED, VCC_IN, InstructionSet, Opcode, Slot
from dagisel.prove.accesses import Memory
from dagisel.prove.forms import Form, Generic, is_divergent
from dagisel.prove.sources import on_symbols
from dagisel.prove.symbols import Number, as_signed, choose, lesser, merged, unknown
from dagisel.rules.parse import INSTRUCTION, NUMBER, OPERATION, VARIABLE, RuleText, Term, expand_families
from dagisel.tables import read_table
from dagisel.verify.compound import Compound, Open
from dagisel.verify.floats import is_nan
from dagisel.verify.meaning import Arithmetic, NoMeaning, Value, whole_value

_TABLE: Final = "targets/meanings.txt"
_FLOATS: Final = {"f16": F16, "f32": F32, "f64": F64}
_WORD: Final = 0xFFFFFFFF


class Outcome(NamedTuple):
    results: tuple[Number, ...]  # SCC is the last, if it is set
    open_bits: Number  # of the first result, which the meaning leaves open


@cache
def meanings() -> dict[str, str]:
    rows = [RuleText(name, " ".join(row), _TABLE, 0) for name, row in read_table(_TABLE, 2).items()]
    return dict(member.split(None, 1) for row in rows for member in expand_families(row))


@cache
def _code(name: str) -> CodeType:
    return compile(meanings()[name], f"{_TABLE}: {name}", "eval")


def words_in(op: Opcode) -> list[str]:
    if op.name not in meanings():
        raise NoMeaning(op.name)
    return re.findall(r"[a-z]\w*", meanings()[op.name])


def width_of(slot: Slot) -> int:
    """A packed operand is a dword, and a lane's share of a mask is one bit."""
    if slot.type == "addr":  # no narrower than any operand
        return 64
    return 1 if slot.is_mask else 32 if slot.type[0] == "p" else int(slot.type.lstrip("bf"))


def result_slots(op: Opcode) -> tuple[Slot, ...]:
    """An instruction that fills the half that `op_sel` picks gives the whole register."""
    return (Slot("v.b32"),) if op.effects & TIED and op.results[0].type == "b16" else op.results


def input_slots(op: Opcode) -> list[Slot]:
    return [*op.sources, *result_slots(op)[: op.effects & TIED != 0], *[Slot("m")] * (op.effects & VCC_IN != 0)]


def _names(arithmetic: Arithmetic, op: Opcode, fields: dict[str, Number], scc: Number) -> dict[str, Any]:
    words = words_in(op)
    source, result = (_FLOATS.get(slots[0].type.lstrip("p")) if slots else None for slots in (op.sources, op.results))
    names = Compound(arithmetic, result or source or F32, source or F32).names(meanings()[op.name])
    names |= {word: fields.get(word, 0) for word in ("clamp", "neg", "op_sel", "op_sel_hi")}
    for field in fields:
        is_modifier = field in ("neg", "neg_hi") and source and not op.effects & FLOAT_DOT
        is_modifier = is_modifier or field == "clamp" and op.results[0].type in _FLOATS
        picks_halves = field.startswith("op_sel") and op.name.startswith(("v_pk", "v_fma_mix", "v_cvt_pk_f32"))
        if not (field in words or is_modifier or picks_halves):
            raise NoMeaning(f"{op.name} with {field}")
    kinds = [F16 if fields.get("op_sel_hi", 0) >> at & 1 else F32 for at in range(3)]

    def fma_to_half(*operands: Number) -> Number:
        return arithmetic.round_once("fma", F16, kinds, list(operands)).bits

    return names | {"scc": scc, "fma_to_half": fma_to_half}


def _clamped(bits: Number, type: Type, clamps_nans: Number) -> Number:
    within = choose(bits >> type.bits - 1, 0, lesser(bits, float_bits(1.0, type)))
    return choose(is_nan(bits, type), choose(clamps_nans, 0, bits), within)


def execute(
    arithmetic: Arithmetic,
    op: Opcode,
    operands: list[Number],
    fields: dict[str, Number],
    scc: Number,
    clamps_nans: Number,
) -> Outcome:
    names, slots = _names(arithmetic, op, fields, scc), input_slots(op)
    if len(operands) != len(slots):
        raise ValueError(f"{op.name} takes {len(slots)} operands")
    count = len(op.results) + (op.effects & SCC_OUT != 0)
    halves = fields.get("op_sel_hi", 0) if is_mix(op) else 0  # the sources that are

    def on_part(size: int, from_high: Number, negated: Number) -> tuple[Number, ...]:
        widths = [16 if halves >> at & 1 else size or width_of(slot) for at, slot in enumerate(slots)]
        values = [
            bits >> 16 * (width == 16 and from_high >> at & 1) & (1 << width) - 1
            for at, (bits, width) in enumerate(zip(operands, widths, strict=True))
        ]
        for at, slot in enumerate(op.sources):
            if slot.type.lstrip("p") in _FLOATS:
                values[at] ^= (negated >> at & 1) << widths[at] - 1
        local = dict(zip("abcd", values))
        local.update(zip(("sa", "sb", "sc"), map(as_signed, values, widths)))
        try:
            given = eval(_code(op.name), names | local | {"w": widths[0]})
        except Open:
            return (0,) * count + (1,)
        given = given if isinstance(given, tuple) else (given,)
        made = [bits & (1 << (size or width_of(slot))) - 1 for bits, slot in zip(given, result_slots(op))]
        return *made, *[(given[-1] if len(given) == count else made[0]) != 0] * (count - len(made)), 0

    if op.name.startswith("v_pk_"):
        low = merged(partial(on_part, 16, fields.get("op_sel", 0), fields.get("neg", 0)))
        high = merged(partial(on_part, 16, fields.get("op_sel_hi", 7), fields.get("neg_hi", 0)))
        return Outcome((low[0] | high[0] << 16,), low[1] * 0xFFFF | high[1] * 0xFFFF0000)
    if is_mix(op) and "neg_hi" in fields:
        raise NoMeaning(f"{op.name} with neg_hi")
    *results, is_open = merged(partial(on_part, 0, fields.get("op_sel", 0), fields.get("neg", 0)))
    if "clamp" in fields and op.results[0].type in _FLOATS:
        results[0] = choose(fields["clamp"], _clamped(results[0], _FLOATS[op.results[0].type], clamps_nans), results[0])
    return Outcome(tuple(results), -is_open)


def _as_half(bits: int) -> int:
    """An inline constant has its value at any width."""
    operand = constant(bits, "f32")
    half = operand and inline_constant(operand.code, "f16")
    return half.value if half else bits


class Register(NamedTuple):
    bits: Number
    width: int  # the bits above it are arbitrary


class Lane:
    """Runs a rule's steps as dagisel/select/matcher.py emits them. Poison is whatever its register holds."""

    def __init__(self, generic: Generic, match: Any, isa: InstructionSet, memory: Memory | None = None) -> None:
        self.memory = memory
        self.generic = generic
        self.match = match
        self.isa = isa
        self.wave_size = generic.wave_size
        self.index = 0 if generic.case.is_uniform else unknown(self.wave_size.bit_length() - 1)
        self.scc = unknown(1)
        self.named: dict[int, Register] = {}
        self.masks: dict[Number, Number] = {}  # this lane's bit of each
        self.held: dict[Form, Register] = {}
        self.made: dict[str, Register] = {}
        for names, term in generic.rule.steps:
            results = self._instruction(term)
            if len(names) > len(results):
                raise ValueError(f"{term.name} has no result for '{names[-1].name}'")
            for name, result in zip(names, results):
                self.named[name.index] = self.made[name.name] = result
            if not names and results:
                self.made[""] = results[0]

    def value(self, type: Type, name: str = "") -> tuple[Value, Number]:
        """Of the root or of its twin, and whether it is held as it must be."""
        whole, low, high = (name, name + "_lo", name + "_hi") if name else ("", "lo", "hi")
        if whole in self.made:
            bits = self._read(self.made[whole], self.wave_size if type is I1 else type.bits)
        elif type.bits == 64:
            halves = [self._read(self.made[half], 32) if half in self.made else unknown(32) for half in (low, high)]
            bits = halves[0] if self.generic.root.flags & LOW_ONLY else halves[0] + (halves[1] << 32)
        else:
            bits = self._read(self.made.get(low, Register(0, 0)), self.wave_size if type is I1 else type.bits)
        if type is not I1:
            return whole_value(bits, type), 1
        is_whole = (bits == 0) | (bits == (1 << self.wave_size) - 1) if self.generic.case.is_uniform else 1
        return whole_value(self._bit(bits), type), is_whole

    def _read(self, register: Register, width: int) -> Number:
        if width > register.width:
            return register.bits + (unknown(width - register.width) << register.width)
        return register.bits & (1 << width) - 1

    def _bit(self, mask: Number) -> Number:
        return self.masks[mask] if mask in self.masks else mask >> self.index & 1

    def _mask(self, bit: Number, is_uniform: Number) -> Register:
        own, full = 1 << self.index, (1 << self.wave_size) - 1
        mask = choose(is_uniform, bit * full, unknown(self.wave_size) & ~own | bit * own)
        self.masks[mask] = bit
        return Register(mask, self.wave_size)

    def _variable(self, term: Term, slot: Slot) -> Register:
        if term.index in self.named:
            return self.named[term.index]
        form = self.match.node(term)
        bits = self.generic.evaluator.value(form).bits
        if form.type is I1:
            return self.held.setdefault(form, self._mask(bits, form.level == 0))
        if not slot.takes_vgpr:  # it would get the first lane's
            bits = choose(is_divergent(form), unknown(form.type.bits), bits)
        if term.part < 0:
            return Register(bits, 32 * form.type.dwords if form.op == "const" else form.type.bits)
        if form.type.bits != 64:
            raise ValueError(f"{form.type} has no halves")
        return Register(bits >> 32 * term.part & _WORD, 32)

    def _instruction(self, term: Term) -> list[Register]:
        if term.kind != INSTRUCTION:
            raise ValueError(f"'{term.name}' is not an instruction")
        op = self.isa[term.name]
        words_in(op)
        fields = {name: self.match.compute(value) for name, value in term.fields}
        slots = input_slots(op)
        operands: list[Number] = []
        for arg in term.args:
            if arg.kind == OPERATION and arg.name == "neg":
                arg, fields["neg"] = arg.args[0], fields.get("neg", 0) | 1 << len(operands)
            if arg.kind == OPERATION:
                if arg.name != "scc":
                    raise ValueError(f"'{arg.name}' is not an instruction")
                form = self.match.node(arg.args[0])
                self.scc = choose(is_divergent(form), unknown(1), self.generic.evaluator.value(form).bits & 1)
                continue
            registers = self._instruction(arg)[:1] if arg.kind == INSTRUCTION else None
            if registers == []:  # a comparison, which sets only SCC
                continue
            if len(operands) == len(slots):
                raise ValueError(f"{op.name} takes {len(slots)} operands")
            slot = slots[len(operands)]
            width = (
                self.wave_size
                if slot.is_mask
                else 32
                if "op_sel" in fields and width_of(slot) == 16
                else width_of(slot)
            )
            is_node = arg.kind == VARIABLE and arg.index not in self.named
            if is_node and is_mix(op) and len(operands) < len(op.sources) and self.match.node(arg).type is F16:
                fields["op_sel_hi"] = fields.get("op_sel_hi", 0) | 1 << len(operands)
            if registers or arg.kind == VARIABLE:
                held = registers[0] if registers else self._variable(arg, slot)
                bits = self._read(held, held.width if slot.type == "addr" else width)
            else:
                type = _FLOATS.get(slot.type, I64 if slot.dwords == 2 else I32)
                number = arg.number if arg.kind == NUMBER else self.match.compute(arg)
                bits = on_symbols("dagisel.dag.match").literal_bits(number, type)
                if is_mix(op) and isinstance(bits, int) and fields.get("op_sel_hi", 0) >> len(operands) & 1:
                    bits = _as_half(bits)
            operands.append(self._bit(bits) if slot.is_mask else bits)
        if op.effects & TIED and len(operands) == len(op.sources):
            operands.append(unknown(width_of(slots[-1])))
        arithmetic, clamps_nans = self.generic.evaluator.arithmetic, self.generic.answer("clamps_nans")
        if op.effects & (LOAD | STORE):
            return self._access(op, operands, fields)
        (first, *rest), free = execute(arithmetic, op, operands, fields, self.scc, clamps_nans)
        results = [first & ~free | unknown(width_of(result_slots(op)[0]) if op.results else 1) & free, *rest]
        if op.effects & SCC_OUT:
            self.scc = results[-1]
        return [
            self._mask(bits, 0) if slot.is_mask else Register(bits, width_of(slot))
            for bits, slot in zip(results, result_slots(op))
        ]

    def _access(self, op: Opcode, operands: list[Number], fields: dict[str, Number]) -> list[Register]:
        """With its fields as dagisel/select/memory.py gives them."""
        if self.memory is None or not set(fields) <= set(self.memory.offsets):
            raise NoMeaning(" with ".join([op.name, *fields]))
        if len(operands) != len(input_slots(op)):
            raise ValueError(f"{op.name} takes {len(input_slots(op))} operands")
        names = Compound(self.generic.evaluator.arithmetic, F32, F32).names("") | dict(zip("abcd", operands))
        names |= self.memory.offsets | fields | {"offset": self.memory.offsets["offset"] + fields.get("offset", 0)}
        bits = eval(_code(op.name), names | {"read": self.memory.read, "write": self.memory.write})
        return [Register(bits & (1 << width_of(slot)) - 1, width_of(slot)) for slot in op.results]
