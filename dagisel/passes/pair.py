"""Joins two independent vector instructions into one dual-issue (VOPD) instruction, in wave32."""

from typing import Final

from dagisel.isa.inst import CONSTANT, LITERAL, SCALAR, VCC, VECTOR, Inst, Operand
from dagisel.isa.limits import VGPR_BANKS, ports, ports_collide
from dagisel.isa.table import CALL, SALU, VALU, VMEM, Opcode
from dagisel.mir.model import MachineFunction, MachineInst
from dagisel.mir.registers import EXEC_BITS

WINDOW: Final = 12  # how far back an instruction looks for a partner
_FIRST_Y_ONLY: Final = 16
PAIRABLE: Final = frozenset(
    f"v_{name}"
    for name in "fmac_f32 fmaak_f32 fmamk_f32 mul_f32 add_f32 sub_f32 subrev_f32 mov_b32 cndmask_b32 max_f32 min_f32 "
    "add_nc_u32 lshlrev_b32 and_b32".split()
)
SECOND_ONLY: Final = frozenset(("v_add_nc_u32", "v_lshlrev_b32", "v_and_b32"))
SWAPPABLE: Final = PAIRABLE - {"v_fmamk_f32", "v_mov_b32", "v_cndmask_b32", "v_lshlrev_b32"}
_OPPOSITE_ORDER: Final = {"v_sub_f32": "v_dual_subrev_f32", "v_subrev_f32": "v_dual_sub_f32"}

_Form = tuple[Opcode, list[Operand]]


def pair_instructions(machine: MachineFunction) -> None:
    subtarget = machine.subtarget
    if subtarget.wave_size != 32:
        return
    isa = subtarget.isa
    banks = 2 if "vopd_parity_hazard" in subtarget.features else VGPR_BANKS
    x_may_overwrite = "vopd_overwrite_hazard" not in subtarget.features
    for label in machine.labels:
        out: list[MachineInst] = []
        unpaired: dict[MachineInst, list[_Form]] = {}
        loading = 0  # registers whose first reader will wait
        for inst in label.insts:
            assert isinstance(inst, MachineInst)
            name, uses = inst.op.name, inst.uses
            waits = loading != 0 and inst.reads & loading != 0
            loading = loading | inst.writes if inst.op.unit == VMEM else loading & ~inst.reads if waits else loading
            if name in PAIRABLE and not inst.fields and may_be_half(inst):
                dual = isa["v_dual" + name[1:]]
                forms = [(dual, uses)]
                if uses[0].bank == VECTOR and name in SWAPPABLE:
                    forms.append((isa[_OPPOSITE_ORDER.get(name, dual.name)], [uses[1], uses[0], *uses[2:]]))
                if unpaired and _join_earlier(out, unpaired, inst, forms, banks, x_may_overwrite, waits):
                    continue
                unpaired[inst] = forms
            out.append(inst)
        label.insts = list(out)


def may_be_half(inst: Inst) -> bool:
    """It needs a 32-bit form, and may read only one of an SGPR, VCC and a literal."""
    uses, name = inst.uses, inst.op.name
    if name == "v_cndmask_b32" and uses[2].code != VCC:
        return False
    if len(uses) == 3 and sum([use.bank == SCALAR or use.code == LITERAL for use in uses]) > 1:
        return False
    return len(uses) == 1 or uses[2 if name == "v_fmamk_f32" else 1].bank == VECTOR


def ends_window(inst: Inst) -> bool:
    return inst.op.effects & CALL != 0 or inst.op.format in ("PSEUDO", "SOPP", "SOPK")


def _join_earlier(
    out: list[MachineInst],
    unpaired: dict[MachineInst, list[_Form]],
    inst: MachineInst,
    forms: list[_Form],
    banks: int,
    x_may_overwrite: bool,
    waits: bool,
) -> bool:
    """Moves `inst` up to a partner or, failing that, a partner down to it. If it `waits`, it passes no access."""
    read = written = 0  # by the instructions between the two
    passed_memory = False
    for at in range(len(out) - 1, max(len(out) - WINDOW, 0) - 1, -1):
        other = out[at]
        others = unpaired.get(other)
        if others and (other.defs[0].code ^ inst.defs[0].code) & 1 and not other.writes & inst.reads:
            rises = not (written & (inst.reads | inst.writes) or read & inst.writes or waits and passed_memory)
            sinks = not (written & (other.reads | other.writes) or read & other.writes) and not passed_memory
            # The later one is the X half only where the earlier cannot be.
            is_allowed = x_may_overwrite or others[0][0].number < _FIRST_Y_ONLY or not inst.writes & other.reads
            if (rises or sinks) and is_allowed and (dual := _dual(other, others, inst, forms, banks)):
                del unpaired[other]
                if rises:
                    out[at] = dual
                else:
                    del out[at]
                    out.append(dual)
                return True
        if other.writes & EXEC_BITS or ends_window(other):
            return False
        passed_memory |= other.op.unit != VALU and other.op.unit != SALU
        read |= other.reads
        written |= other.writes
    return False


def _ports(form: _Form, inst: MachineInst) -> list[int]:
    codes = ports(form[0], form[1], inst.defs[0])
    if (
        form[0].name == "v_dual_fmamk_f32"
    ):  # its addend is encoded as a second source; to be safe, it takes that port too
        codes[1] = codes[2]
    return codes


def _dual(
    first: MachineInst, first_forms: list[_Form], second: MachineInst, second_forms: list[_Form], banks: int
) -> MachineInst | None:
    if first_forms[0][0].number >= _FIRST_Y_ONLY:
        if second_forms[0][0].number >= _FIRST_Y_ONLY:
            return None
        first, first_forms, second, second_forms = second, second_forms, first, first_forms
    operands = first.uses + second.uses
    literals = {use.value for use in operands if use.bank == CONSTANT and use.code == LITERAL}
    if len(literals) > 1:
        return None
    for x in first_forms:
        for y in second_forms:
            if not ports_collide(_ports(x, first), _ports(y, second), banks):
                dual = MachineInst(x[0], first.defs, x[1], flags=first.flags).stands_for(first)
                dual.partner = MachineInst(y[0], second.defs, y[1], flags=second.flags).stands_for(second)
                dual.reads, dual.writes = first.reads | second.reads, first.writes | second.writes
                return dual
    return None
