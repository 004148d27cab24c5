"""Drops instructions that allocation made needless, and picks shorter forms now that registers are known."""

from typing import Final

from dagisel.isa.constants import constant, word
from dagisel.isa.inst import (
    CONSTANT,
    EXEC,
    LITERAL,
    NO_ADDRESS,
    OFF,
    SCALAR,
    VCC,
    VECTOR,
    Address,
    Inst,
    Operand,
    register,
)
from dagisel.isa.table import CALL, MODE_OUT, VALU, InstructionSet
from dagisel.mir.model import MachineFunction, MachineInst
from dagisel.mir.registers import EXEC_BITS, SCC_BIT, noted

_MIRRORED: Final = {
    "lt": "gt",
    "gt": "lt",
    "le": "ge",
    "ge": "le",
    "nlt": "ngt",
    "ngt": "nlt",
    "nle": "nge",
    "nge": "nle",
}
_SETS_SCC_IF_NONZERO: Final = ("s_and_b32", "s_or_b32", "s_xor_b32", "s_and_not1_b32", "s_lshr_b32", "s_bfe_u32")
_REVERSED: Final = {"v_sub_f32": "v_subrev_f32", "v_sub_f16": "v_subrev_f16", "v_sub_nc_u32": "v_subrev_nc_u32"}


def simplify_instructions(machine: MachineFunction) -> None:
    isa = machine.subtarget.isa
    for label in machine.labels:
        out: list[Inst] = []
        test: MachineInst | None = None  # the comparison whose result SCC still holds
        needed: Inst | None = None  # it stands in for a comparison of its result, which may have other readers
        for inst in label.insts:
            assert isinstance(inst, MachineInst)
            op = inst.op
            name = op.name
            if name.endswith("_mov_b32") and inst.reads == inst.writes and not inst.fields:
                continue
            if op.unit == VALU:
                _shorten_vector(inst, isa)
            elif op.format == "SOPC":
                if test is not None and test.op is op and all(map(_same, test.uses, inst.uses)):
                    needed = out[-1]
                    continue
            elif op.format == "MIMG":
                _join_addresses(inst)
            elif name == "s_mov_b32":
                if out and _widen_move(out[-1], inst, isa):
                    test = None
                    continue
            elif inst.writes & inst.reads & EXEC_BITS and name.startswith("s_and_") and out and _sets_exec(out[-1]):
                if len(inst.uses) == 2 and inst.uses[0].code == EXEC:
                    inst.uses = [out.pop().uses[0], inst.uses[1]]
                    noted(inst)
            elif "scc" in name and len(out) > 1 and out[-1] is not needed and _tests_vcc(out[-2], out[-1]):
                out.pop()
                inst.op = isa["s_cbranch_vccz" if name.endswith("0") else "s_cbranch_vccnz"]
                noted(inst)
            if test is not None and (inst.writes & (test.reads | SCC_BIT) or op.effects & (CALL | MODE_OUT)):
                test = None
            if op.format == "SOPC":
                test = inst
            elif name in _SETS_SCC_IF_NONZERO and inst.defs and inst.defs[0].code < VCC:
                test = noted(MachineInst(isa["s_cmp_lg_u32"], [], [inst.defs[0], word(0)]))
            out.append(inst)
        for inst in out:
            if inst.op.name in ("s_mov_b32", "s_add_i32", "s_mul_i32") and inst.uses[-1].code == LITERAL:
                _shorten_literal(inst, isa)
        label.insts = out
    following: Inst | None = None
    for label in reversed(machine.labels):  # EXEC that is set and not used before it is set again
        if label.insts and following is not None and _sets_exec(label.insts[-1]):
            if _sets_exec(following) or following.op.name == "s_endpgm":
                label.insts.pop()
        following = label.insts[0] if label.insts else following


def _sets_exec(inst: Inst) -> bool:
    return inst.op.name.startswith("s_mov_b") and inst.defs[0].code == EXEC


def _same(one: Operand, other: Operand) -> bool:
    return one.code == other.code and one.value == other.value


def _tests_vcc(compare: Inst, test: Inst) -> bool:
    """A comparison clears the bits of inactive lanes itself."""
    is_compare = compare.op.name.startswith("v_cmp_") and compare.defs[0].code == VCC
    return is_compare and test.op.name.startswith("s_and_b") and [use.code for use in test.uses] == [VCC, EXEC]


def _widen_move(first: Inst, second: Inst, isa: InstructionSet) -> bool:
    if first.op is not second.op or first.defs[0].code & 1 or second.defs[0].code != first.defs[0].code + 1:
        return False
    low, high = first.uses[0], second.uses[0]
    source = None
    if low.bank == high.bank == CONSTANT:
        source = constant(low.value | high.value << 32, "b64")
    elif low.bank == high.bank == SCALAR and low.code & 1 == 0 and high.code == low.code + 1 and low.code <= VCC:
        source = register(low.code, 2)
    if source is None or first.defs[0].code > VCC:
        return False
    first.op, first.defs, first.uses = isa["s_mov_b64"], [register(first.defs[0].code, 2)], [source]
    noted(first)
    return True


def _shorten_literal(inst: Inst, isa: InstructionSet) -> None:
    literal = inst.uses[-1]
    in_place = len(inst.uses) == 1 or inst.uses[0].code == inst.defs[0].code
    if in_place and (literal.value + 0x8000) & 0xFFFFFFFF < 0x10000 and not isinstance(literal, Address):
        inst.op = isa[inst.op.name[:5] + "k_i32"]
        inst.uses, inst.fields = inst.uses[:-1], {"simm16": literal.value & 0xFFFF}


def _join_addresses(inst: MachineInst) -> None:
    """An image's addresses that happen to lie side by side need no third dword."""
    places = [at for at, slot in enumerate(inst.op.sources) if slot.type == "addr" and inst.uses[at].code != OFF]
    first = end = inst.uses[places[0]].code
    for at in places:
        if inst.uses[at].code != end:
            return
        end += inst.uses[at].size
    inst.uses[places[0] : places[-1] + 1] = [register(first, end - first), *[NO_ADDRESS] * (len(places) - 1)]


def _shorten_vector(inst: MachineInst, isa: InstructionSet) -> None:
    """The 32-bit encodings take a VGPR as their second source, and add to their own result."""
    uses, name = inst.uses, inst.op.name
    if inst.fields or len(uses) < 2:
        return
    if name == "v_fma_f32":
        x, y, z = uses if uses[1].bank == VECTOR else (uses[1], uses[0], uses[2])
        if y.bank == VECTOR and z.code == inst.defs[0].code:
            inst.op, inst.uses = isa["v_fmac_f32"], [x, y, z]
        elif y.bank == VECTOR and z.code == LITERAL:
            inst.op, inst.uses = isa["v_fmaak_f32"], [x, y, z]
        elif x.code == LITERAL and z.bank == VECTOR:
            inst.op, inst.uses = isa["v_fmamk_f32"], [y, x, z]
    elif uses[1].bank != VECTOR and uses[0].bank == VECTOR:
        if inst.op.format == "VOPC" and "class" not in name:
            words = name.split("_")
            words[2] = _MIRRORED.get(words[2], words[2])
            inst.op, inst.uses = isa["_".join(words)], [uses[1], uses[0]]
        elif name in _REVERSED:
            inst.op, inst.uses = isa[_REVERSED[name]], [uses[1], uses[0]]
