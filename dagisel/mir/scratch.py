"""Instructions that save a register and bring it back."""

from dagisel.isa.constants import word
from dagisel.isa.formats import offset_limit
from dagisel.isa.inst import NO_ADDRESS, VGPR, Inst, Operand, register
from dagisel.mir.abi import SCRATCH_SGPRS
from dagisel.mir.model import IS_RELOAD, IS_SPILL, MachineFunction, MachineInst


class Scratch:
    """Accesses to the frame, in straight code. One past the offset field's reach leaves its base for the next."""

    def __init__(self, machine: MachineFunction, base: int) -> None:
        self.isa = machine.subtarget.isa
        self.base = base
        self.far = 0  # SCRATCH_SGPRS holds the base plus this, unless it is 0

    def access(self, is_store: bool, data: Operand, offset: int) -> list[Inst]:
        """Leaves SCC as it is, since a reload may come between a comparison and its user."""
        isa = self.isa
        address = NO_ADDRESS if self.base < 0 else register(self.base)
        code: list[Inst] = []
        if far := offset & -offset_limit(isa.chip.generation, "SCRATCH"):
            sum, scc = register(SCRATCH_SGPRS), register(SCRATCH_SGPRS + 1)
            if far != self.far and self.base < 0:
                code.append(MachineInst(isa["s_mov_b32"], [sum], [word(far)]))
            elif far != self.far:
                code.append(MachineInst(isa["s_cselect_b32"], [scc], [word(1), word(0)]))
                code.append(MachineInst(isa["s_add_i32"], [sum], [address, word(far)]))
                code.append(MachineInst(isa["s_cmp_lg_u32"], [], [scc, word(0)]))
            address, self.far = sum, far
        fields, bits = {"offset": offset - far}, 32 * data.size
        if is_store:
            return [
                *code,
                MachineInst(isa[f"scratch_store_b{bits}"], [], [NO_ADDRESS, data, address], fields, IS_SPILL),
            ]
        return [*code, MachineInst(isa[f"scratch_load_b{bits}"], [data], [NO_ADDRESS, address], fields, IS_RELOAD)]


def lane_access(machine: MachineFunction, is_store: bool, sgpr: int, place: int) -> MachineInst:
    isa = machine.subtarget.isa
    holder, lane = divmod(place, machine.subtarget.wave_size)
    vgpr = register(VGPR + machine.lane_vgprs[holder])
    if is_store:
        return MachineInst(isa["v_writelane_b32"], [vgpr], [register(sgpr), word(lane), vgpr], flags=IS_SPILL)
    return MachineInst(isa["v_readlane_b32"], [register(sgpr)], [vgpr, word(lane)], flags=IS_RELOAD)
