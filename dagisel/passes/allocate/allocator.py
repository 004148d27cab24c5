"""Register allocation: SGPRs first, since their spills take VGPRs. A bank is spilled only if colouring fails."""

from itertools import accumulate
from typing import Final

from dagisel.ir.model import Unsupported
from dagisel.isa.inst import EXEC, SCALAR, UNASSIGNED, VECTOR, VGPR, Inst, register
from dagisel.mir.abi import CALLEE_SAVED_VGPRS, SCRATCH_SGPRS, STACK_POINTER, preserved_sgprs
from dagisel.mir.model import EDGE, INPUTS, OUTPUTS, Group, MachineBlock, MachineFunction, MachineInst
from dagisel.mir.registers import bits_of
from dagisel.mir.scratch import lane_access, scratch_access
from dagisel.passes.allocate.coalesce import Coalescer, parts_of
from dagisel.passes.allocate.colour import Colouring
from dagisel.passes.allocate.liveness import Liveness, ranges_of
from dagisel.passes.allocate.moves import sequence_moves
from dagisel.passes.allocate.spill import RELOAD, SPILL, Spiller, share_slots
from dagisel.target.chips import MAX_SGPRS, MAX_VGPRS

_MOST_ROUNDS: Final = 24
_MOST_WASTED_MOVES: Final = 2
_ARGUMENT_VGPRS: Final = (1 << 32) - 1


class Allocator:
    def __init__(self, machine: MachineFunction) -> None:
        self.machine = machine
        self.subtarget = machine.subtarget
        self.isa = machine.subtarget.isa
        self.copies: dict[Inst, list[Inst]] = {}  # to go before each instruction
        self.places: list[dict[int, int]] = [{}, {}]
        self.spill_base = 0
        self.busy_after: dict[Inst, int] = {}  # at each edge, a bit for each operand code

    def assign(self) -> None:
        machine, function = self.machine, self.machine.function
        reserved = 3 << SCRATCH_SGPRS | (
            3 << STACK_POINTER if machine.frame.moves_stack or not function.is_entry else 0
        )
        machine.used |= machine.named
        lanes = self._bank(SCALAR, self.subtarget.sgpr_limit, MAX_SGPRS, reserved)
        if not function.is_entry:
            changed = (machine.used | ~machine.frame.kept_sgprs) & preserved_sgprs(function.convention)
            changed |= machine.named & 3 << STACK_POINTER
            machine.saved_sgprs = [code for code in range(MAX_SGPRS) if changed >> code & 1]
            machine.saved_sgprs += [machine.frame.base] if machine.frame.moves_stack else []
        machine.first_save_lane = lanes
        holders = -(-(lanes + len(machine.saved_sgprs)) // self.subtarget.wave_size)
        # They keep their lanes through calls, and are clear of the arguments and results.
        candidates = (
            CALLEE_SAVED_VGPRS if machine.frame.has_calls else ~_ARGUMENT_VGPRS if not function.is_kernel else -2
        )
        candidates &= ~(machine.named >> VGPR)
        limit = self.subtarget.vgpr_limit
        eligible = [code for code in range(MAX_VGPRS) if candidates >> code & 1]
        spare = ([code for code in eligible if code < limit][::-1] + [code for code in eligible if code >= limit])[
            :holders
        ]
        if holders > limit // 2 and not self.subtarget.options.max_vgprs or len(spare) < holders:
            raise Unsupported(f"{lanes} uniform values are live at once, which is more than the registers can hold")
        slots = self._bank(
            VECTOR, limit, MAX_VGPRS if self.subtarget.options.max_vgprs else limit, sum(1 << code for code in spare)
        )
        taken = machine.used >> VGPR | (0 if function.is_kernel or not function.is_entry else (1 << 136) - 1)
        machine.lane_vgprs = ([code for code in eligible if not taken >> code & 1] + spare)[:holders]
        self.spill_base = machine.frame.reserve(4 * slots, 4) if slots else 0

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
            may_fit = len(liveness.temps) < 200 or _peak(liveness) <= allowed.bit_count()
            for longest_first in (False, True) if may_fit else ():
                colouring = Colouring(liveness, allowed)
                if colouring.run(coalescer.copies, longest_first):
                    self._finish_bank(liveness, coalescer, colouring)
                    self.places[bank], count = share_slots(liveness)
                    return count
            for temp in liveness.temps:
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

    def _finish_bank(self, liveness: Liveness, coalescer: Coalescer, colouring: Colouring) -> None:
        move = self.isa["sv"[liveness.bank] + "_mov_b32"]
        for inst, position, stand_ins in coalescer.gathered:
            for part, stand_in in zip(parts_of(inst.uses[position]), stand_ins, strict=True):
                if part.code != stand_in.code:
                    self.copies.setdefault(inst, []).append(MachineInst(move, [stand_in], [part]))
            inst.uses[position] = Group(stand_ins) if len(stand_ins) > 1 else stand_ins[0]
        for inst, position in coalescer.repeats:
            inst.uses[position] = inst.uses[0]
        used = set()
        for temp in liveness.temps + coalescer.copies:
            used.add(temp.code)
            temp.unit = temp.web = None  # no cycles are left for the garbage collector
        for anchor in coalescer.anchors:
            anchor.web = None
        self.machine.used |= sum([1 << code for code in used])
        for slot, inst in liveness.constrained:
            if inst.op is EDGE:
                self.busy_after[inst] = self.busy_after.get(inst, 0) | colouring.busy[slot] << colouring.base
            for operand in inst.defs + inst.uses:
                if operand.size > 1 and isinstance(operand, Group):
                    operand.code = operand.parts[0].code
        for inst, phi in coalescer.reserved:
            self.busy_after[inst] &= ~(1 << phi.code)

    def insert_copies(self) -> None:
        for block in self.machine.blocks if self.copies else ():
            for label in block.labels:
                label.insts = [each for inst in label.insts for each in (*self.copies.get(inst, ()), inst)]

    def lower(self) -> None:
        """Replaces the moves and the spills with instructions, and leaves one list of labels."""
        machine = self.machine
        for block in machine.blocks:
            if len(block.labels) > 3:
                self._move_edges_before_test(block)
            for label in block.labels:
                code: list[Inst] = []
                for inst in label.insts:
                    if inst.op.format == "PSEUDO":
                        assert isinstance(inst, MachineInst)
                        code += self._expand(inst)
                    else:
                        code.append(inst)
                label.insts = code
                machine.labels.append(label)

    def _move_edges_before_test(self, block: MachineBlock) -> None:
        """The moves of one way out of a scalar branch go before it if the other way does not mind, saving a jump."""
        test, near, far = (label.insts for label in block.labels[-3:])
        if not test or test[-1].op.name != "s_cbranch_scc0":
            return
        loops = min(block.succs) <= block.index
        way = near if loops else far
        edge = way[0]
        if len(way) != 2 or edge.op is not EDGE or not isinstance(edge, MachineInst):
            return
        if not loops and any(inst.op is not EDGE for inst in near[:-1]):
            return
        moves = self._expand(edge)
        needed = self.busy_after[edge] | (0 if loops else bits_of([use for inst in near for use in inst.uses]))
        is_cheap = loops or len(moves) <= _MOST_WASTED_MOVES
        if is_cheap and not _written(moves) & needed and all(move.op.name != "s_xor_b32" for move in moves):
            test[-1:-1] = moves
            del way[0]

    def _expand(self, inst: MachineInst) -> list[Inst]:
        isa, op = self.isa, inst.op
        if op is INPUTS:
            return sequence_moves(
                isa, [(temp.code, source) for temp, source in zip(inst.defs, inst.moves, strict=True)]
            )
        if op is OUTPUTS or op is EDGE:
            code = sequence_moves(
                isa, [(target.code, source) for target, source in zip(inst.moves, inst.uses, strict=False)]
            )
            if len(inst.uses) > len(inst.moves):
                if _written(code) & self.busy_after[inst]:
                    return self._for_other_lanes(inst, code)
            return code
        if op is not SPILL and op is not RELOAD:
            return [inst]
        temp = (inst.defs + inst.uses)[0]
        place = self.places[temp.bank][inst.fields["slot"]]
        if temp.bank == VECTOR:
            return scratch_access(self.machine, op is SPILL, temp, self.spill_base + 4 * place)
        return [lane_access(self.machine, op is SPILL, temp.code, place)]

    def _for_other_lanes(self, edge: MachineInst, moves: list[Inst]) -> list[Inst]:
        """The moves would overwrite what the lanes that go on still need, so only the others are turned on."""
        suffix = f"_b{self.subtarget.wave_size}"
        saved = register(SCRATCH_SGPRS, self.subtarget.mask_dwords)
        narrow = self.isa[("s_and_saveexec" if edge.fields["inverted"] else "s_and_not0_saveexec") + suffix]
        restore = MachineInst(self.isa["s_mov" + suffix], [register(EXEC, saved.size)], [saved])
        return [MachineInst(narrow, [saved], [edge.uses[-1]]), *moves, restore]


def _written(code: list[Inst]) -> int:
    return sum({1 << result.code for move in code for result in move.defs})


def _peak(liveness: Liveness) -> int:
    changes = [0] * (liveness.bounds[-1] + 2)
    for temp in liveness.temps:
        for at, slot in enumerate(ranges_of(temp)):
            changes[slot] += -1 if at & 1 else 1
    return max(accumulate(changes))
