"""Register allocation: SGPRs first, since their spills take VGPRs. A bank is spilled only if colouring fails."""

from itertools import accumulate
from typing import Final

from dagisel.ir.model import Unsupported
from dagisel.isa.inst import SCALAR, UNASSIGNED, VECTOR, VGPR, Inst
from dagisel.mir.abi import CALLEE_SAVED_VGPRS, SCRATCH_SGPRS, STACK_POINTER, preserved_sgprs
from dagisel.mir.model import (
    EDGE,
    IS_COPY,
    RELOAD,
    SPILL,
    Group,
    MachineFunction,
    MachineInst,
)
from dagisel.passes.allocate.coalesce import Coalescer, Web, parts_of
from dagisel.passes.allocate.colour import Colouring
from dagisel.passes.allocate.liveness import Liveness, ranges_of
from dagisel.passes.allocate.spill import Spiller, share_slots
from dagisel.target.chips import MAX_SGPRS, MAX_VGPRS

_MOST_ROUNDS: Final = 24
_ARGUMENT_VGPRS: Final = (1 << 32) - 1


def allocate_registers(machine: MachineFunction) -> None:
    allocator = _Allocator(machine)
    allocator.assign()
    allocator.insert_copies()


class _Allocator:
    def __init__(self, machine: MachineFunction) -> None:
        self.machine = machine
        self.subtarget = machine.subtarget
        self.isa = machine.subtarget.isa
        self.copies: dict[Inst, list[Inst]] = {}  # to go before each instruction

    def assign(self) -> None:
        machine = self.machine
        reserved = 3 << SCRATCH_SGPRS | (3 << STACK_POINTER if machine.frame.moves_stack or not machine.is_entry else 0)
        machine.used |= machine.named
        lanes = self._bank(SCALAR, self.subtarget.sgpr_limit, MAX_SGPRS, reserved)
        if not machine.is_entry:
            changed = (machine.used | ~machine.frame.kept_sgprs) & preserved_sgprs(machine.convention)
            changed |= machine.named & 3 << STACK_POINTER
            machine.saved_sgprs = [code for code in range(MAX_SGPRS) if changed >> code & 1]
            machine.saved_sgprs += [machine.frame.base] if machine.frame.moves_stack else []
        machine.first_save_lane = lanes
        holders = -(-(lanes + len(machine.saved_sgprs)) // self.subtarget.wave_size)
        # They keep their lanes through calls, and are clear of the arguments and results.
        candidates = (
            CALLEE_SAVED_VGPRS if machine.frame.has_calls else ~_ARGUMENT_VGPRS if not machine.is_kernel else -2
        )
        candidates &= ~(machine.named >> VGPR)
        limit = self.subtarget.vgpr_limit
        eligible = [code for code in range(MAX_VGPRS) if candidates >> code & 1]
        spare = ([code for code in eligible if code < limit][::-1] + [code for code in eligible if code >= limit])[
            :holders
        ]
        if holders > limit // 2 and not self.subtarget.options.max_vgprs or len(spare) < holders:
            raise Unsupported(f"{lanes} uniform values are live at once, which is more than the registers can hold")
        self._bank(
            VECTOR, limit, MAX_VGPRS if self.subtarget.options.max_vgprs else limit, sum(1 << code for code in spare)
        )
        taken = machine.used >> VGPR | (0 if machine.is_kernel or not machine.is_entry else (1 << 136) - 1)
        machine.lane_vgprs = ([code for code in eligible if not taken >> code & 1] + spare)[:holders]

    def _bank(self, bank: int, limit: int, most: int, reserved: int) -> int:
        """Returns how many spill slots it takes."""
        machine = self.machine
        preserved = CALLEE_SAVED_VGPRS if bank == VECTOR else machine.frame.kept_sgprs
        slack = limit // (16 if bank == SCALAR else 32)
        for attempt in range(_MOST_ROUNDS):
            allowed = (1 << limit) - 1 & ~reserved
            liveness = Liveness(machine, bank)
            coalescer = Coalescer(liveness)
            coalescer.run()
            if bank == VECTOR and not attempt:
                coalescer.keep_clear_of_other_lanes()
            may_fit = len(liveness.lives) < 200 or _peak(liveness) <= allowed.bit_count()
            for longest_first in (False, True) if may_fit else ():
                colouring = Colouring(liveness, allowed)
                if colouring.run(coalescer.copies, longest_first):
                    self._finish_bank(liveness, coalescer, colouring)
                    return self._place_slots(liveness)
            for temp in liveness.lives:
                temp.code = UNASSIGNED
            # Tuples leave gaps, so each round aims lower.
            while slack <= limit:
                spiller = Spiller(liveness)
                across_calls = max(0, (allowed & preserved).bit_count() - slack)
                found = spiller.choose(allowed.bit_count() - slack, across_calls, allowed)
                slack += limit // 4 if bank == SCALAR else 2 + slack // 2
                if found:
                    spiller.rewrite()
                    break
            if attempt >= 6 or slack > limit // 2:
                limit = min(most, limit + 8)
        raise Unsupported(
            f"an instruction needs more {'SV'[bank]}GPRs at once than the {limit} that this function may use"
        )

    def _place_slots(self, liveness: Liveness) -> int:
        places, count = share_slots(liveness)
        first = self.machine.frame.reserve(4 * count, 4) // 4 if count and liveness.bank == VECTOR else 0
        for _, inst in liveness.constrained if count else ():
            if (inst.op is SPILL or inst.op is RELOAD) and (inst.defs + inst.uses)[0].bank == liveness.bank:
                inst.fields = {"slot": first + places[inst.fields["slot"]]}
        return count

    def _finish_bank(self, liveness: Liveness, coalescer: Coalescer, colouring: Colouring) -> None:
        move = self.isa["sv"[liveness.bank] + "_mov_b32"]
        for inst, position, stand_ins in coalescer.gathered:
            for part, stand_in in zip(parts_of(inst.uses[position]), stand_ins, strict=True):
                if part.code != stand_in.code:
                    self.copies.setdefault(inst, []).append(
                        MachineInst(move, [stand_in], [part], flags=IS_COPY).at(inst)
                    )
            inst.uses[position] = Group(stand_ins) if len(stand_ins) > 1 else stand_ins[0]
        for inst, position in coalescer.repeats:
            inst.uses[position] = inst.uses[0]
        used = set()
        for life in [*liveness.lives.values(), *coalescer.copies]:
            used.add(life.temp.code)
            if isinstance(life.web, Web):
                life.web.lives.clear()  # no cycles are left for the garbage collector
        self.machine.used |= sum([1 << code for code in used])
        for slot, inst in liveness.constrained:
            if inst.op is EDGE:
                inst.fields = inst.fields | {
                    "busy": inst.fields.get("busy", 0) | colouring.busy[slot] << colouring.base
                }
            for operand in inst.defs + inst.uses:
                if operand.size > 1 and isinstance(operand, Group):
                    operand.code = operand.parts[0].code
        for inst, phi in coalescer.reserved:
            inst.fields["busy"] &= ~(1 << phi.code)

    def insert_copies(self) -> None:
        for block in self.machine.blocks if self.copies else ():
            for label in block.labels:
                label.insts = [each for inst in label.insts for each in (*self.copies.get(inst, ()), inst)]


def _peak(liveness: Liveness) -> int:
    changes = [0] * (liveness.bounds[-1] + 2)
    for life in liveness.lives.values():
        for at, slot in enumerate(ranges_of(life)):
            changes[slot] += -1 if at & 1 else 1
    return max(accumulate(changes))
