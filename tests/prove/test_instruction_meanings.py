"""Each row of targets/meanings.txt says what the simulator does."""

import re
from random import Random

import numpy as np
import pytest

from dagisel.ir.floats import float_value
from dagisel.ir.types import BF16, F16, F32, F64, I1, I16, I32, I64, integer
from dagisel.isa.formats import is_mix
from dagisel.isa.inst import EXEC, NULL, SCC, VGPR, Inst, register
from dagisel.isa.table import FLOAT_DOT, SALU, SCC_OUT, TIED, VALU, Slot, instruction_set
from dagisel.prove import instructions
from dagisel.prove.instructions import execute, input_slots, meanings, result_slots, words_in
from dagisel.rules.operations import OPERATIONS
from dagisel.rules.parse import expand_families
from dagisel.rules.ruleset import every_built_in_rule
from dagisel.sim.scalar import compile_scalar
from dagisel.sim.step import DX10_CLAMP, IEEE, Context
from dagisel.sim.vector import compile_vector
from dagisel.sim.wave import Registers
from dagisel.target.chips import CHIPS
from dagisel.verify.floats import is_nan
from dagisel.verify.instances import value_for
from dagisel.verify.meaning import Arithmetic

TYPES = {"": I1, "b16": I16, "b32": I32, "b64": I64, "f16": F16, "f32": F32, "f64": F64, "pb16": I32, "pf16": I32}
TYPES |= {"bf16": BF16, "pbf16": I32, "b128": integer(128)}
ACCESSES = {name for name in meanings() if "_load_" in name or "_store_" in name}
WORD = 0xFFFFFFFF
SINGLE = instruction_set(CHIPS["gfx1200"])["v_cvt_f32_fp8"]


def random_fields(random, op):
    words, count = words_in(op), len(op.sources)
    is_packed, is_float = op.name.startswith("v_pk_"), op.unit == VALU and op.sources[0].type.lstrip("p")[:1] == "f"
    fields = {"clamp": random.getrandbits(1)} if "clamp" in words else {}
    if op.unit == VALU and op.results and op.results[0].type[:1] == "f" and random.random() < 0.2:
        fields["clamp"] = 1
    if "neg" in words or is_float and not op.effects & (TIED | FLOAT_DOT):
        fields["neg"] = sum(
            random.getrandbits(1) << at
            for at in range(count)
            if "neg" in words and at < 2 or "f" in op.sources[at].type
        )
    if "op_sel" in words:
        fields["op_sel"] = random.getrandbits(2) << 2 * (op.effects & TIED != 0) & (8 if "_pk_" in op.name else 15)
    if is_packed or is_mix(op):
        fields["op_sel_hi"] = random.getrandbits(count)
        fields["op_sel"] = random.getrandbits(count) & (fields["op_sel_hi"] if is_mix(op) else 7)
    return fields | ({"neg_hi": random.getrandbits(count)} if is_packed and is_float else {})


def simulate(isa, op, fields, flushes, samples):
    """The results of each sample, which is the operands and then SCC."""

    def place(slot, code):
        return register(code + VGPR * slot.takes_vgpr * (not slot.is_mask), max(slot.dwords, 1))

    defs = [place(slot, 20 + 2 * at) for at, slot in enumerate(op.results)]
    uses = [place(slot, 2 * at) for at, slot in enumerate(op.sources)]
    inst = Inst(op, defs, uses, fields)
    is_float = op.unit == SALU and (op.name.endswith(("f16", "f32")) or op.name.startswith("s_cvt"))
    context = Context(isa, 32, (0xC0 if flushes else 0xF0) | DX10_CLAMP | IEEE)
    step = compile_vector(inst, context) if op.unit == VALU or is_float else compile_scalar(inst)
    for *operands, scc in samples:
        state = Registers(32, [0] * 256, [np.zeros(32, np.uint32)] * (VGPR + 1))
        state.s[EXEC], state.s[NULL], state.s[SCC] = WORD, 0, scc
        state.sync_exec()
        for operand, bits in zip(uses + defs, operands, strict=False):
            for at in range(operand.size):
                if operand.code >= VGPR:
                    state.v[operand.code - VGPR + at] = np.full(32, bits >> 32 * at & WORD, np.uint32)
                else:
                    state.s[operand.code + at] = bits >> 32 * at & WORD
        with np.errstate(all="ignore"):
            step(state)

        def read(code):
            return int(state.v[code - VGPR][0] if code >= VGPR else state.s[code])  # noqa: B023

        results = [sum(read(each.code + at) << 32 * at for at in range(each.size)) for each in defs]
        yield results + [int(state.s[SCC])] * (op.effects & SCC_OUT != 0)


def agree(op, slot, wanted, got):
    if op.name.startswith("v_cvt_pk_f32"):
        return all(agree(SINGLE, Slot("v.f32"), wanted >> at & WORD, got >> at & WORD) for at in (0, 32))
    if slot is None or "f" not in slot.type or op.name == "v_cndmask_b32":
        return wanted == got & (TYPES[slot.type].mask if slot else 1)
    type = TYPES[slot.type.lstrip("p")]
    traits = [trait for word in words_in(op) if (row := OPERATIONS.get(word.replace("_", "."))) for trait in row.traits]
    for at in (0, 16) if slot.type[0] == "p" else (0,):
        a, b = wanted >> at & type.mask, got >> at & type.mask
        is_close = "close" in traits and abs(a - b) <= 1
        is_close |= "rough" in traits and abs(float_value(a, type) - float_value(b, type)) < 2**-9
        if not (a == b or is_close or is_nan(a, type) and is_nan(b, type)):
            return False
    return True


def disagreements(name):
    found, compared = [], 0
    for chip in ("gfx1100", "gfx1200"):
        isa, random = instruction_set(CHIPS[chip]), Random(name + chip)
        if (op := isa.get(name)) is None:
            continue
        for _ in range(6):
            fields, samples = random_fields(random, op), []
            flushes = random.random() < 0.3 and not is_mix(op)
            for _ in range(12):
                known = []
                for slot in input_slots(op):
                    known.append((TYPES[slot.type], value_for(random, TYPES[slot.type], known, slot.type[:1] == "p")))
                if "sin" in name or "cos" in name:  # the reference is exact only for a moderate number of turns
                    known[0] = (known[0][0], known[0][1] % (0x4800 if "f16" in name else 0x41000000))
                samples.append([bits for _, bits in known] + [random.getrandbits(1)])
            for sample, got in zip(samples, simulate(isa, op, fields, flushes, samples), strict=True):
                wanted, is_open = execute(
                    Arithmetic(flushes, chip == "gfx1100"), op, sample[:-1], fields, sample[-1], 1
                )
                compared += not is_open
                slots = [*result_slots(op), None]
                if not is_open and not all(agree(op, *each) for each in zip(slots, wanted, got, strict=False)):
                    found.append((chip, fields, flushes, *[list(map(hex, each)) for each in (sample, wanted, got)]))
    assert compared > 30, name
    return found


@pytest.mark.parametrize("prefix", ["s_", "v_c", "v_m", "v_"])
def test_each_meaning_is_what_the_simulator_does(prefix):
    names = [name for name in meanings() if name.startswith(prefix) and name not in ACCESSES]
    names = [name for name in names if prefix != "v_" or not name.startswith(("v_c", "v_m"))]
    assert {name: found[0] for name in names if (found := disagreements(name))} == {}


def test_each_meaning_of_an_access_is_run_by_a_built_in_rule():
    """Its proof ties the row to the root's meaning, and its samples tie that to the simulator."""
    texts = [text for _, rule in every_built_in_rule() for text in expand_families(rule)]
    assert ACCESSES - set(re.findall(r"\w+", " ".join(texts))) == set()


@pytest.mark.parametrize(
    ("name", "meaning"),
    [
        ("s_max_u32", "max(a, b), a > b"),
        ("v_lshlrev_b32", "b << a if a < 32 else 0"),
        ("v_mul_u32_u24", "a * b"),
        ("v_min_f32", "minimum(a, b)"),
        ("v_pk_add_u16", "a + b if clamp else a + b"),
    ],
)
def test_a_wrong_meaning_is_found(monkeypatch, name, meaning):
    monkeypatch.setitem(meanings(), name, meaning)
    monkeypatch.setattr(instructions, "_code", instructions._code.__wrapped__)
    assert disagreements(name)
