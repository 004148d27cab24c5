"""A function's entry and exit, its calls and its traps."""

from typing import Final

from dagisel.ir.types import align_up
from dagisel.isa.constants import constant, word
from dagisel.isa.inst import EXEC, M0, VGPR, Inst, Label, Operand, register
from dagisel.isa.table import RELATIVE
from dagisel.mir.abi import CALLEE_SAVED_VGPRS, RETURN_ADDRESS, SCRATCH_SGPRS, STACK_POINTER
from dagisel.mir.model import (
    CALL_SITE,
    LDS_ACCESSES,
    LOADS,
    ORDER,
    RETURN,
    SCALAR_LOADS,
    TRAP,
    MachineFunction,
    MachineInst,
    is_tail_call,
)
from dagisel.mir.registers import noted
from dagisel.mir.scratch import Scratch, lane_access
from dagisel.passes.allocate.liveness import members

_GET_DOORBELL: Final = 128
_INTERRUPT: Final = 1


def lower_frame(machine: MachineFunction) -> None:
    frames = _Frames(machine)
    labels = []
    for label in machine.labels:
        insts, label.insts = label.insts, []
        labels.append(label)
        for inst in insts:
            op = inst.op
            if op is RETURN:
                labels[-1].insts += _in_place_of(inst, frames.epilogue(inst))
            elif op is CALL_SITE and is_tail_call(inst):
                labels[-1].insts += _in_place_of(inst, frames.tail_call(inst))
                labels.append(machine.label())
            elif op is CALL_SITE:
                results = [register(RETURN_ADDRESS, 2), *inst.defs]
                call = frames.make("s_swappc_b64", results, [register(SCRATCH_SGPRS, 2), *inst.uses])
                labels[-1].insts += _in_place_of(inst, [call])
            elif op is TRAP:
                last, count = len(labels) - 1, len(labels[-1].insts)
                labels += frames.trap(labels[-1])
                _in_place_of(inst, [each for made in labels[last:] for each in made.insts][count:])
            else:
                if op.effects & RELATIVE:
                    _name_first_of_row(inst)
                labels[-1].insts.append(inst)
    labels[0].insts[:0] = frames.prologue()
    machine.labels = labels
    for label in labels:
        for inst in label.insts:
            noted(inst)


def _in_place_of(inst: Inst, code: list[Inst]) -> list[Inst]:
    for each in code:
        assert isinstance(each, MachineInst) and isinstance(inst, MachineInst)
        each.at(inst)
    return code


def _name_first_of_row(inst: Inst) -> None:
    """The row stays as an operand past the instruction's own, so that waits and hazards cover all of it."""
    operands = inst.defs if inst.defs[0].size > 1 else inst.uses
    operands.insert(0, register(operands[0].code))


class _Frames:
    """A called function's frame starts at the stack pointer that it was given."""

    def __init__(self, machine: MachineFunction) -> None:
        self.machine = machine
        self.frame = frame = machine.frame
        self.is_entry = machine.is_entry
        written = 0 if self.is_entry else (machine.used & ~machine.unsaved) >> VGPR & CALLEE_SAVED_VGPRS
        written &= -(1 << frame.own_results)
        self.saved = {code: frame.reserve(4, 4) for code in range(written.bit_length()) if written >> code & 1}
        whole = [] if self.is_entry else machine.lane_vgprs + members(machine.wide_vgprs >> VGPR)[::-1]
        self.holders = {code: frame.reserve(4, 4) for code in whole}
        frame.size = align_up(frame.size, 16 if frame.moves_stack else 4)
        self.stack = register(STACK_POINTER)

    def make(self, name: str, defs: list[Operand], uses: list[Operand], simm16: int = -1) -> MachineInst:
        op = self.machine.subtarget.isa[name.replace("_bM", f"_b{self.machine.subtarget.wave_size}")]
        return MachineInst(op, defs, uses, {"simm16": simm16} if simm16 >= 0 else {})

    def _vgprs(self, is_store: bool, places: dict[int, int]) -> list[Inst]:
        """Neighbours go in one access."""
        runs: list[list[int]] = []
        for code, at in places.items():
            if runs and len(runs[-1]) < 4 and runs[-1][-1] == code - 1 and places[code - 1] == at - 4:
                runs[-1].append(code)
            else:
                runs.append([code])
        scratch = Scratch(self.machine, STACK_POINTER)
        return [
            inst for run in runs for inst in scratch.access(is_store, register(VGPR + run[0], len(run)), places[run[0]])
        ]

    def _every_lane(self, is_store: bool) -> list[Inst]:
        """The caller's inactive lanes are in the VGPRs that hold SGPRs or whole-wave values here."""
        if not self.holders:
            return []
        size = self.machine.subtarget.mask_dwords
        before = register(SCRATCH_SGPRS - 2, size)  # caller-saved, and not yet or no longer in use
        ones = constant(-1, f"b{32 * size}")
        assert ones is not None
        restore = self.make("s_mov_bM", [register(EXEC, size)], [before])
        return [self.make("s_or_saveexec_bM", [before], [ones]), *self._vgprs(is_store, self.holders), restore]

    def _sgprs(self, is_store: bool) -> list[Inst]:
        machine = self.machine
        return [
            lane_access(machine, is_store, code, machine.first_save_lane + at)
            for at, code in enumerate(machine.saved_sgprs)
        ]

    def prologue(self) -> list[Inst]:
        frame = self.frame
        if self.is_entry:
            return [self.make("s_mov_b32", [self.stack], [word(frame.size)])] if frame.moves_stack else []
        code = [_settle(), *self._every_lane(True), *self._vgprs(True, self.saved), *self._sgprs(True)]
        if frame.moves_stack:
            code.append(self.make("s_mov_b32", [register(frame.base)], [self.stack]))
            code.append(self.make("s_add_i32", [self.stack], [self.stack, word(frame.size)]))
        return code

    def epilogue(self, ret: Inst) -> list[Inst]:
        if self.is_entry:  # a shader with results runs on into the code that takes them
            return [self.make("s_endpgm", [], [])] if not self.machine.has_results else [_settle()]
        return [*self._restore(), self.make("s_setpc_b64", [], [register(RETURN_ADDRESS, 2), *ret.uses])]

    def tail_call(self, call: Inst) -> list[Inst]:
        code, target = self._restore(), register(SCRATCH_SGPRS, 2)
        if any(result.code == SCRATCH_SGPRS for inst in code for result in inst.defs):  # to reach far into the frame
            target = register(SCRATCH_SGPRS - 4, 2)
            code.insert(0, self.make("s_mov_b64", [target], [register(SCRATCH_SGPRS, 2)]))
        return [*code, self.make("s_setpc_b64", [], [target, *call.uses])]

    def _restore(self) -> list[Inst]:
        code: list[Inst] = []
        if self.frame.moves_stack:
            code.append(self.make("s_mov_b32", [self.stack], [register(self.frame.base)]))
        return [*code, *self._sgprs(False), *self._vgprs(False, self.saved), *self._every_lane(False), _settle()]

    def trap(self, label: Label) -> list[Label]:
        """Adds the trap to `label`, and returns the labels that follow it."""
        subtarget = self.machine.subtarget
        if not subtarget.is_hsa:
            label.insts.append(self.make("s_endpgm", [], []))
            return [self.machine.label()]
        label.insts.append(self.make("s_trap", [], [], 2))
        if "trap_hazard" not in subtarget.features:
            return []
        doorbell = register(SCRATCH_SGPRS)
        label.insts += [
            self.make("s_sendmsg_rtn_b32", [doorbell], [], _GET_DOORBELL),
            self.make("s_and_b32", [doorbell], [doorbell, word(0x3FF)]),
            self.make("s_or_b32", [register(M0)], [doorbell, word(0x400)]),
            self.make("s_sendmsg", [], [], _INTERRUPT),
        ]
        halt = self.machine.label()
        halt.insts = [self.make("s_sethalt", [], [], 5), self.make("s_branch", [], [])]
        halt.insts[-1].target = halt
        return [halt, self.machine.label()]


def _settle() -> MachineInst:
    return MachineInst(ORDER, [], [], {"counters": LOADS | LDS_ACCESSES | SCALAR_LOADS})
