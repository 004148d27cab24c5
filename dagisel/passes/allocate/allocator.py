"""Register allocation: SGPRs first, since their spills take VGPRs. A bank is spilled only if it does not fit."""

from typing import Final

from dagisel.ir.model import Unsupported
from dagisel.isa.inst import SCALAR, VECTOR, VGPR, Inst
from dagisel.mir.abi import (
    ARGUMENT_VGPRS,
    CALLEE_SAVED_VGPRS,
    LANE_SGPRS,
    SCRATCH_SGPRS,
    STACK_POINTER,
    preserved_sgprs,
)
from dagisel.mir.model import (
    CALL_SITE,
    EDGE,
    INPUTS,
    IS_COPY,
    Group,
    MachineFunction,
    MachineInst,
)
from dagisel.mir.statement import Statement, in_bank
from dagisel.passes.allocate.attempts import EVERY_ORDER, FIRST_TRIES, Tries, best_colouring
from dagisel.passes.allocate.callers import live_across_calls, unneeded_by
from dagisel.passes.allocate.coalesce import Coalescer, Web, parts_of
from dagisel.passes.allocate.colour import Colouring
from dagisel.passes.allocate.evict import Evictions
from dagisel.passes.allocate.gaps import Survey
from dagisel.passes.allocate.liveness import Liveness, pressure
from dagisel.passes.allocate.spill import Spills
from dagisel.target.chips import MAX_SGPRS, MAX_VGPRS

_MOST_ROUNDS: Final = 24
_ROOMY_ROUNDS: Final = 6  # later ones give up early reloads and wide accesses
_LEAD: Final = 4  # a reload is early by as many dwords of reading as this share of the registers
_UNUSED: Final = 5  # VGPRs; a first round that leaves more has spilled too much
_ENOUGH_WAVES: Final = 12  # more are not worth saving registers at each call
_FEW: Final = 30  # registers of either bank, which a C function need not save


def allocate_registers(machine: MachineFunction, callers: list[MachineFunction]) -> None:
    """`callers` are all of them, allocated already, or none."""
    machine.unsaved = unneeded_by(callers) & (CALLEE_SAVED_VGPRS << VGPR | preserved_sgprs(machine.convention))
    allocator = _Allocator(machine)
    allocator.assign()
    allocator.insert_copies()


def _passed_vgprs(machine: MachineFunction) -> int:
    """A kernel has only the work-item's ids, and may not want them."""
    if not machine.is_kernel:
        return (1 << max(machine.launch.input_registers[1], 1)) - 1 if machine.is_entry else ARGUMENT_VGPRS
    head = [inst for label in machine.blocks[0].labels for inst in label.insts if isinstance(inst, MachineInst)]
    return int(any(place.bank == VECTOR for inst in head if inst.op is INPUTS for place in inst.moves))


class _Allocator:
    def __init__(self, machine: MachineFunction) -> None:
        self.machine = machine
        self.subtarget = machine.subtarget
        self.isa = machine.subtarget.isa
        self.copies: dict[Inst, list[Inst]] = {}  # to go before each instruction

    def assign(self) -> None:
        machine = self.machine
        reserved = 3 << SCRATCH_SGPRS | (3 << STACK_POINTER if machine.frame.moves_stack or not machine.is_entry else 0)
        machine.used |= machine.named | (1 << max(machine.frame.own_results, machine.frame.call_results)) - 1 << VGPR
        machine.needed_across_calls = machine.named
        if machine.is_graphics:
            reserved |= LANE_SGPRS
            machine.needed_across_calls |= LANE_SGPRS | machine.wide_vgprs
        lanes = self._bank(SCALAR, self.subtarget.sgpr_limit, MAX_SGPRS, reserved)
        if not machine.is_entry:
            changed = (
                (machine.used | ~machine.frame.kept_sgprs) & preserved_sgprs(machine.convention) & ~machine.unsaved
            )
            changed |= machine.named & 3 << STACK_POINTER
            machine.saved_sgprs = [code for code in range(MAX_SGPRS) if changed >> code & 1]
            machine.saved_sgprs += [machine.frame.base] if machine.frame.moves_stack else []
        machine.first_save_lane = lanes
        holders = -(-(lanes + len(machine.saved_sgprs)) // self.subtarget.wave_size)
        # They are clear of the arguments too. A shader sets its results last of all.
        candidates = ~_passed_vgprs(machine) & machine.frame.lasting_vgprs()
        candidates &= ~((machine.named | machine.wide_vgprs) >> VGPR)
        limit = self.subtarget.vgpr_limit
        if self.subtarget.options.max_vgprs:  # which counts only those that can be spilled
            limit = min(limit + machine.wide_vgprs.bit_count(), MAX_VGPRS)
        eligible = [code for code in range(MAX_VGPRS if holders else 0) if candidates >> code & 1]
        spare = sorted(eligible, key=lambda code: code if code >= limit else -code)[:holders]
        if machine.frame.own_results | machine.frame.call_results and max([0, *spare]) >= self.subtarget.allowed_vgprs:
            raise Unsupported("a result takes so many VGPRs that none is left to keep SGPRs in")
        if holders > limit // 2 and not self.subtarget.options.max_vgprs or len(spare) < holders:
            raise Unsupported(f"{lanes} uniform values are live at once, which is more than the registers can hold")
        reserved = sum(1 << code for code in spare) | machine.wide_vgprs >> VGPR
        self._bank(VECTOR, limit, MAX_VGPRS if self.subtarget.options.max_vgprs else limit, reserved)
        taken = machine.used >> VGPR
        machine.lane_vgprs = ([code for code in eligible if not taken >> code & 1] + spare)[:holders]
        machine.needed_across_calls |= sum([1 << VGPR + code for code in machine.lane_vgprs])

    def _bank(self, bank: int, limit: int, most: int, reserved: int) -> int:
        """Returns how many spill slots it takes."""
        liveness = Liveness(self.machine, bank)
        allowed = (1 << limit) - 1 & ~reserved
        peak = max(pressure(liveness)) if len(liveness.lives) > limit // 2 else len(liveness.lives)
        coalescer = Coalescer(liveness)
        coalescer.run(shares_copies=bank == SCALAR and peak < limit * 3 // 4)
        if peak <= allowed.bit_count():
            if bank == VECTOR:
                coalescer.keep_clear_of_other_lanes()
            colouring = self._without_saves(coalescer, allowed, peak)
            colouring = colouring or best_colouring(coalescer, allowed, peak, FIRST_TRIES)
            if colouring is not None and colouring.count <= allowed.bit_length():
                self._finish_bank(coalescer, colouring)
                return 0
            if colouring is not None:
                colouring.clear()
        survey = Survey(liveness)
        slots = self._spill(survey, peak, limit, most, reserved)
        for value in survey.distinct:
            value.drop_gaps()
        return slots

    def _without_saves(self, coalescer: Coalescer, allowed: int, peak: int) -> Colouring | None:
        """A function that calls nothing skips the registers that it would save, if that costs little occupancy."""
        machine, chip, wave_size = self.machine, self.subtarget.chip, self.subtarget.wave_size
        if machine.is_entry or machine.frame.has_calls:
            return None
        peak = max(pressure(coalescer.liveness)) if peak > _FEW else peak  # it may be a bound
        if coalescer.bank == SCALAR:
            allowed &= ~(preserved_sgprs(machine.convention) & ~machine.unsaved)
            goal = allowed.bit_length()
        else:
            allowed &= ~(CALLEE_SAVED_VGPRS & ~(machine.unsaved >> VGPR))
            waves = min(chip.waves_for_vgprs(peak, wave_size), _ENOUGH_WAVES)
            goal = min(chip.vgprs_for_waves(waves, wave_size), allowed.bit_length())
        if peak > (allowed & (1 << goal) - 1).bit_count():
            return None
        colouring = best_colouring(coalescer, allowed, peak, FIRST_TRIES[:1])
        if colouring is not None and colouring.count > goal:
            colouring.clear()
            return None
        return colouring

    def _spill(self, survey: Survey, peak: int, limit: int, most: int, reserved: int) -> int:
        """Tuples leave gaps, and the more so the more is spilled. Each round that fails aims lower."""
        bank = survey.bank
        tries: Tries = EVERY_ORDER
        slack = limit // 16 if bank == SCALAR else limit // 40 + min(max(peak - limit, 0) // 8, limit // 16)
        for attempt in range(_MOST_ROUNDS):
            allowed = (1 << limit) - 1 & ~reserved
            is_roomy = bank == VECTOR and attempt < _ROOMY_ROUNDS
            excess = self._excess(survey.liveness, allowed, slack)
            spills = Spills(Evictions(survey, excess, limit, limit // _LEAD * is_roomy), limit // 8 * is_roomy)
            spills.write()
            coalescer = Coalescer(Liveness(self.machine, bank))
            coalescer.run(shares_copies=False)
            colouring = best_colouring(coalescer, allowed, limit, tries)
            over = colouring.count - allowed.bit_length() if colouring else limit
            is_wasteful = is_roomy and not attempt and _UNUSED < -over <= slack + _UNUSED
            if colouring is not None:
                if over <= 0 and not is_wasteful:
                    self._finish_bank(coalescer, colouring)
                    return self._place_slots(spills)
                colouring.clear()
                tries = ((colouring.order, 1), (colouring.order, 0)) if attempt < 4 else EVERY_ORDER
            spills.undo()
            step = limit // 4 if bank == SCALAR else min(over, limit // 8) * 3 // 4 + 2 + attempt
            slack = max(slack + step, 1)
            if attempt > _ROOMY_ROUNDS or slack > limit:
                limit = min(most, limit + 8)
        raise Unsupported(
            f"an instruction needs more {'SV'[bank]}GPRs at once than the {limit} that this function may use"
        )

    def _excess(self, liveness: Liveness, allowed: int, slack: int) -> list[int]:
        """How many more values are live in each slot than should be."""
        bank = liveness.bank
        preserved = self.machine.frame.kept_in(bank)
        room = allowed.bit_count() - slack
        excess = [count - room for count in pressure(liveness)]
        for slot, inst in liveness.constrained:
            if inst.op is CALL_SITE:
                excess[slot] += room - max(0, (allowed & preserved).bit_count() - slack)
            elif isinstance(inst, Statement):
                # Several statements may leave a temp no one register, so each round keeps fewer across them.
                taken = (allowed & in_bank(inst.taken_before | inst.taken_after, bank)).bit_count()
                for each in (slot - 1, slot):
                    excess[each] += taken * (1 + slack)
        return excess

    def _place_slots(self, spills: Spills) -> int:
        count = spills.slots.count
        self.machine.spills[spills.bank] = len(spills.slots.places)
        if count and spills.bank == VECTOR:
            first = self.machine.frame.reserve(4 * count, 4) // 4
            for inst in spills.accesses:
                inst.fields = {"slot": first + inst.fields["slot"]}
        return count

    def _finish_bank(self, coalescer: Coalescer, colouring: Colouring) -> None:
        liveness = coalescer.liveness
        move = self.isa["sv"[liveness.bank] + "_mov_b32"]
        for inst, position, stand_ins in coalescer.gathered:
            for part, stand_in in zip(parts_of(inst.uses[position]), stand_ins):
                if part.code != stand_in.code:
                    self.copies.setdefault(inst, []).append(
                        MachineInst(move, [stand_in], [part], flags=IS_COPY).at(inst)
                    )
            inst.uses[position] = Group(stand_ins) if len(stand_ins) > 1 else stand_ins[0]
        for inst, position, stand_ins in coalescer.shared:
            inst.uses[position] = Group(stand_ins)
        for inst, position in coalescer.repeats:
            inst.uses[position] = inst.uses[0]
        for life in colouring.lives:
            if isinstance(life.web, Web):
                life.web.lives.clear()  # no cycles are left for the garbage collector
        self.machine.used |= colouring.used << colouring.base
        if self.machine.callees:
            self.machine.needed_across_calls |= live_across_calls(liveness, colouring.lives)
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
