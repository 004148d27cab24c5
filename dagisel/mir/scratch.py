"""Instructions that save a register and bring it back."""

from dagisel.isa.constants import word
from dagisel.isa.formats import offset_limit
from dagisel.isa.inst import NO_ADDRESS, VGPR, Inst, Operand, register
from dagisel.mir.abi import SCRATCH_SGPRS
from dagisel.mir.model import IS_RELOAD, IS_SPILL, MachineFunction, MachineInst


def scratch_access(
    machine: MachineFunction, is_store: bool, vgpr: Operand, offset: int, base: int | None = None
) -> list[Inst]:
    """Leaves SCC as it is, since a reload may come between a comparison and its user."""
    isa = machine.subtarget.isa
    base = machine.frame.base if base is None else base
    address = NO_ADDRESS if base < 0 else register(base)
    code: list[Inst] = []
    if offset >= offset_limit(isa.chip.generation, "SCRATCH"):
        sum, scc = register(SCRATCH_SGPRS), register(SCRATCH_SGPRS + 1)
        if base < 0:
            code.append(MachineInst(isa["s_mov_b32"], [sum], [word(offset)]))
        else:
            code.append(MachineInst(isa["s_cselect_b32"], [scc], [word(1), word(0)]))
            code.append(MachineInst(isa["s_add_i32"], [sum], [address, word(offset)]))
            code.append(MachineInst(isa["s_cmp_lg_u32"], [], [scc, word(0)]))
        address, offset = sum, 0
    if is_store:
        return [
            *code,
            MachineInst(isa["scratch_store_b32"], [], [NO_ADDRESS, vgpr, address], {"offset": offset}, IS_SPILL),
        ]
    return [*code, MachineInst(isa["scratch_load_b32"], [vgpr], [NO_ADDRESS, address], {"offset": offset}, IS_RELOAD)]


def lane_access(machine: MachineFunction, is_store: bool, sgpr: int, place: int) -> MachineInst:
    isa = machine.subtarget.isa
    holder, lane = divmod(place, machine.subtarget.wave_size)
    vgpr = register(VGPR + machine.lane_vgprs[holder])
    if is_store:
        return MachineInst(isa["v_writelane_b32"], [vgpr], [register(sgpr), word(lane), vgpr], flags=IS_SPILL)
    return MachineInst(isa["v_readlane_b32"], [register(sgpr)], [vgpr, word(lane)], flags=IS_RELOAD)
