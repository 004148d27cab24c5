"""An independent check of register allocation: every operand must find the value that selection gave it.

A record made before allocation says which values each instruction reads and writes. Afterwards a forward analysis
follows the places, registers and spill slots, that hold each value. Instructions that are not in the record are the
allocator's own. They may only copy, or repeat integer arithmetic of the record on the same values. SGPRs are followed
along the branches that the wave takes, and VGPRs along the edges that a lane takes. Nothing here knows of live ranges.

A value that is missing from a state has not been made on any path so far, so it does not narrow a join.
"""

from collections.abc import Callable, Iterable
from heapq import heappop, heappush
from itertools import product
from typing import Final, NamedTuple

from dagisel.isa.inst import CONSTANT, EXEC, SCALAR, UNASSIGNED, VCC, VECTOR, VGPR, Inst, Operand
from dagisel.isa.table import BRANCH, COMMUTES, CONDITIONAL, EARLY_CLOBBER, EXEC_OUT, MAD64, VALU, VCC_IN, Opcode
from dagisel.mir.abi import CALLEE_SAVED_VGPRS, LANE_SGPRS, SCRATCH_SGPRS, STACK_POINTER
from dagisel.mir.model import (
    CALL_SITE,
    EDGE,
    INPUTS,
    OUTPUTS,
    Group,
    MachineBlock,
    MachineFunction,
    MachineInst,
    Temp,
    is_tail_call,
)
from dagisel.mir.statement import Statement
from dagisel.verify.fault import VerifyError
from dagisel.verify.machine import check_each, describe

_FIRST_SLOT: Final = 2 * VGPR  # places are operand codes, and then spill slots
_KEPT_BY_CALLS: Final = 3 << STACK_POINTER | CALLEE_SAVED_VGPRS << VGPR | 3 << EXEC  # and the SGPRs of their convention

Name = Temp | tuple[str, int]  # a temp of the record, a constant, or what was put in a named register
State = dict[Name, int]  # the places that hold each value, a bit each


class _Original(NamedTuple):
    defs: list[Name | None]  # a dword at a time
    uses: list[Name | None]
    phis: list[Temp]


def _name(operand: Operand, at: int = 0) -> Name:
    if isinstance(operand, Group):
        return operand.parts[at]
    if isinstance(operand, Temp):
        return operand
    return ("constant", operand.value) if operand.bank == CONSTANT else ("register", operand.code + at)


def _width(operand: Operand) -> int:
    return 1 if operand.bank == CONSTANT else operand.size


def _names(operands: list[Operand]) -> list[Name | None]:
    return [_name(operand, at) for operand in operands for at in range(_width(operand))]


def _places(operands: list[Operand]) -> list[int]:
    """Where the hardware will look: a tuple is named by its first register. A constant is nowhere."""
    return [-1 if each.bank == CONSTANT else each.code + at for each in operands for at in range(_width(each))]


def _bits(places: Iterable[int]) -> int:
    return sum({1 << place for place in places if place >= 0})


class Record:
    """The code as it was before allocation."""

    def __init__(self, machine: MachineFunction) -> None:
        self.insts: dict[Inst, _Original] = {}
        self.homes = {phi: block.index for block in machine.blocks for phi in block.phis}
        self.first_block: dict[Name, int] = dict(self.homes.items())  # that defines it
        self.leaving: set[Name | None] = set(self.homes)  # named in more than one label
        self.constants: dict[Name | None, Name] = {}
        seen: dict[Name | None, object] = {}
        for block in machine.blocks:
            for label in block.labels:
                for inst in label.insts:
                    assert isinstance(inst, MachineInst)
                    phis = [phi for phi in inst.moves if isinstance(phi, Temp)]
                    original = self.insts[inst] = _Original(_names(inst.defs), _names(inst.uses), phis)
                    for name in original.defs + original.uses:
                        if isinstance(name, Temp) and seen.setdefault(name, label) is not label:
                            self.leaving.add(name)
                    for name in original.defs:
                        if isinstance(name, Temp):
                            self.constants.pop(name, None)
                            if name not in self.first_block and _is_move(inst) and inst.uses[0].bank == CONSTANT:
                                self.constants[name] = _name(inst.uses[0])
                            self.first_block.setdefault(name, block.index)


def _is_move(inst: Inst) -> bool:
    return inst.op.name in ("s_mov_b32", "v_mov_b32") and not inst.fields


def _is_repeatable(inst: Inst, original: _Original) -> bool:
    """Whether each lane's result follows from that lane's VGPRs and from constants, wherever it runs."""
    op = inst.op
    if op.unit != VALU or op.effects & ~COMMUTES or inst.fields or len(original.defs) != 1:
        return _is_move(inst) and inst.uses[0].bank == CONSTANT and isinstance(original.defs[0], Temp)
    names = original.defs + original.uses
    return not any("f" in slot.type for slot in op.results + op.sources) and all(
        name.bank == VECTOR if isinstance(name, Temp) else name is not None and name[0] == "constant" for name in names
    )


class _Walk:
    """One bank's values through straight-line code."""

    def __init__(self, checker: "_Checker", bank: int, state: State) -> None:
        self.checker = checker
        self.record = checker.record
        self.bank = bank
        self.state = dict(state)
        self.holders: dict[int, list[Name]] = {}  # each place's values, and perhaps some that have since left it
        for name, places in state.items():
            self._note(name, places)

    def _note(self, name: Name, places: int) -> None:
        while places:
            place = places.bit_length() - 1
            self.holders.setdefault(place, []).append(name)
            places ^= 1 << place

    def _is_ours(self, place: int) -> bool:
        return place >= 0 and (place >= VGPR) == (self.bank == VECTOR)

    def _held(self, place: int) -> list[Name]:
        return [name for name in self.holders.get(place, ()) if self.state.get(name, 0) >> place & 1]

    def _overwrite(self, place: int) -> None:
        for name in self._held(place):
            self.state[name] &= ~(1 << place)
        self.holders.pop(place, None)

    def _clobber(self, places: int) -> None:
        for place in [place for place in self.holders if places >> place & 1]:
            self._overwrite(place)

    def _copy(self, place: int, names: list[Name]) -> None:
        self._overwrite(place)
        self.holders[place] = names
        for name in names:
            self.state[name] = self.state.get(name, 0) | 1 << place

    def _define(self, name: Name | None, place: int) -> None:
        if name is not None and self._is_ours(place):
            self.state[name] = 0
            self._copy(place, [name])

    def _where(self, name: Name | None) -> int:
        places = self.state.get(name, 0) if name else 0
        return places | self.state.get(self.record.constants[name], 0) if name in self.record.constants else places

    def _is_undefined_phi(self, name: Name | None) -> bool:
        """Whether no edge so far has given it a value."""
        is_ours = isinstance(name, Temp) and name.bank == self.bank == VECTOR
        return is_ours and name in self.record.homes and name not in self.state

    def _read(self, inst: Inst, name: Name | None, place: int) -> None:
        if VCC + 2 <= place < VGPR and name == ("register", place):  # such as a TTMP or null, which nothing allocates
            return
        is_known = name in self.record.first_block and not self._is_undefined_phi(name) or name in self.state
        if is_known and self._is_ours(place) and not self._where(name) >> place & 1:
            register = f"v{place - VGPR}" if place >= VGPR else f"s{place}"
            raise VerifyError(f"{describe(inst)} wants {name} in {register}, which holds {self._held(place)}")

    def run(self, insts: Iterable[Inst], successor: int = -1) -> "_Walk":
        """With a `successor`, the lanes are on their way there, and an edge to another block is not for them."""
        for inst in insts:
            assert isinstance(inst, MachineInst)
            original = self.record.insts.get(inst)
            if original is None:
                self._added(inst)
            elif inst.op is EDGE:
                self._edge(inst, original, successor)
            else:
                self._original(inst, original)
        return self

    def _added(self, inst: MachineInst) -> None:
        operand = (inst.defs + inst.uses)[0]
        if inst.op.name in ("spill", "reload"):
            if operand.bank == self.bank:
                slot = _FIRST_SLOT + inst.fields["slot"]
                target, source = (operand.code, slot) if inst.defs else (slot, operand.code)
                for at in range(operand.size):
                    self._copy(target + at, self._held(source + at))
            return
        if not _is_move(inst):
            if inst.fields or len(inst.defs) != 1 or inst.op not in self.checker.repeated:
                raise VerifyError(f"allocation added {describe(inst)}, which is no copy and repeats nothing")
            if self.bank == VECTOR:
                self._copy(operand.code, self._repeats(inst))
            return
        source = _places(inst.uses)[0]
        if operand.bank != self.bank:
            if self.bank == SCALAR:
                self.checker.crossings[inst] = self._held(source) if self._is_ours(source) else []
        elif self._is_ours(source) and isinstance(inst.uses[0], Temp):
            self._copy(operand.code, self._held(source) + self._repeats(inst))
        else:
            # What an SGPR held was found when that bank was followed.
            self._copy(operand.code, [_name(inst.uses[0]), *self.checker.crossings.get(inst, ())])

    def _repeats(self, inst: MachineInst) -> list[Name]:
        """The values of the record that are this operation on what its sources hold."""
        held = [self._held(use.code) if use.bank != CONSTANT else [_name(use)] for use in inst.uses]
        known = self.checker.repeated.get(inst.op, {})
        return [name for sources in product(*held) for name in known.get(sources, ())]

    def _original(self, inst: MachineInst, original: _Original) -> None:
        uses, defs = _places(inst.uses), _places(inst.defs)
        if len(uses) != len(original.uses) or len(defs) != len(original.defs):
            raise VerifyError(f"allocation changed the shape of {describe(inst)}")
        for name, place in zip(original.uses, uses, strict=True):
            self._read(inst, name, place)
        if inst.op is INPUTS or inst.op is OUTPUTS:
            for name, place in zip(_names(inst.moves), _places(inst.moves), strict=True):
                (self._define(name, place) if inst.op is OUTPUTS else self._read(inst, name, place))
        elif inst.op is CALL_SITE:
            self._clobber((1 << _FIRST_SLOT) - 1 & ~_KEPT_BY_CALLS & ~self.checker.machine.frame.kept_sgprs)
        elif isinstance(inst, Statement):
            self._clobber(inst.taken_before | inst.taken_after)
        for name, place in zip(original.defs, defs, strict=True):
            self._define(name, place)

    def _edge(self, edge: MachineInst, original: _Original, successor: int) -> None:
        """A phi that is no longer on its edge is wherever the allocator has put the source, such as a spill slot."""
        kept = dict(zip(edge.moves, _places(edge.uses)))
        if len(original.uses) > len(original.phis):
            mask = _places(edge.uses[-1:])
            for name, place in zip(original.uses[len(original.phis) :], mask, strict=True):
                self._read(edge, name, place)
        arriving: State = {}
        undefined = []
        for phi, source in zip(original.phis, original.uses):
            if phi in kept:
                self._read(edge, source, kept[phi])
            if self._is_undefined_phi(source):
                undefined.append(phi)
            elif phi.bank == self.bank:
                arriving[phi] = self._where(source)
        moved = _bits(phi.code for phi in kept if phi.bank == self.bank and phi.code != kept[phi])
        if successor >= 0 and original.phis and self.record.homes[original.phis[0]] != successor:
            if not moved & edge.fields["busy"]:
                self._clobber(moved)
            return
        self._clobber(moved)
        for phi in undefined:
            self.state.pop(phi, None)
        for name, places in arriving.items():
            assert isinstance(name, Temp)
            self.state[name] = 1 << name.code if name in kept else places & ~moved
            self._note(name, self.state[name])
        if len({phi.code for phi in kept}) < len(kept):
            raise VerifyError(f"{describe(edge)} gives two phis one register")

    def result(self) -> State:
        """Values of the other bank are only passing through."""
        leaving, remade = self.record.leaving, self.checker.remade
        return {
            name: places
            for name, places in self.state.items()
            if name in remade or name in leaving and isinstance(name, Temp) and name.bank == self.bank
        }


class _Checker:
    def __init__(self, machine: MachineFunction, record: Record) -> None:
        self.machine = machine
        self.record = record
        self.crossings: dict[Inst, list[Name]] = {}  # what each added move from an SGPR to a VGPR carries
        insts = machine.instructions()
        added = [inst for inst in insts if inst not in record.insts]
        present, ops = set(insts), {inst.op for inst in added}
        self.repeated: dict[Opcode, dict[tuple[Name | None, ...], list[Name]]] = {}  # what each makes of its sources
        # These may be made in more than one place, so a path that makes them nowhere must count.
        self.remade = {_name(inst.uses[0]) for inst in added if _is_move(inst) and inst.uses[0].bank == CONSTANT}
        for inst, original in record.insts.items():
            name = original.defs[0] if original.defs else None
            if name is not None and (inst.op in ops or inst not in present) and _is_repeatable(inst, original):
                self.repeated.setdefault(inst.op, {}).setdefault(tuple(original.uses), []).append(name)
                record.leaving.update(original.uses)
                self.remade.update([] if inst in present else [name])
            elif inst not in present:
                raise VerifyError("allocation dropped or reordered instructions")

    def _settle(self, step: Callable[[int, State], list[tuple[int, State]]]) -> None:
        states: dict[int, State] = {0: dict.fromkeys(self.remade, 0)}
        pending = [0]
        while pending:
            at = heappop(pending)
            for successor, state in step(at, states[at]):
                before = states.get(successor)
                if before is not None:
                    state = before | {name: places & before.get(name, -1) for name, places in state.items()}
                if state != before:
                    states[successor] = state
                    if successor not in pending:
                        heappush(pending, successor)

    def _around_loop(self, state: State, header: int) -> State:
        """The next iteration makes the loop's own values anew."""
        first, homes = self.record.first_block, self.record.homes
        return {
            name: places
            for name, places in state.items()
            if first.get(name, -1) < header or isinstance(name, Temp) and homes.get(name) == header
        }

    def follow_wave(self) -> None:
        labels = [(label, block.index) for block in self.machine.blocks for label in block.labels]
        positions = {label: at for at, (label, _) in enumerate(labels)}

        def step(at: int, state: State) -> list[tuple[int, State]]:
            insts = labels[at][0].insts
            state = _Walk(self, SCALAR, state).run(insts).result() if insts else state
            if any(map(is_tail_call, insts)):
                return []
            last = insts[-1] if insts else None
            successors = []
            if last is not None and last.target is not None:
                target = positions[last.target]
                successors.append((target, self._around_loop(state, labels[target][1]) if target <= at else state))
            goes_on = last is None or not last.op.effects & BRANCH or last.op.effects & CONDITIONAL
            return successors + [(at + 1, state)] if goes_on and at + 1 < len(labels) else successors

        self._settle(step)

    def follow_lanes(self) -> None:
        phis: dict[int, list[Temp]] = {}
        for phi, home in self.record.homes.items():
            phis.setdefault(home, []).append(phi)

        def step(at: int, state: State) -> list[tuple[int, State]]:
            block = self.machine.blocks[at]
            shared, ways = _ways_out(block, block.diverges)
            walk = _Walk(self, VECTOR, state).run(shared)
            successors = []
            for successor, insts in ways:
                state = _Walk(self, VECTOR, walk.state).run(insts, successor).result()
                given = {phi for inst in insts if inst in self.record.insts for phi in self.record.insts[inst].phis}
                for phi in phis.get(successor, ()):
                    if phi not in given:  # it is undefined on this edge
                        state.pop(phi, None)
                successors.append((successor, self._around_loop(state, successor) if successor <= at else state))
            return successors

        self._settle(step)


def _ways_out(block: MachineBlock, diverges: bool) -> tuple[list[Inst], list[tuple[int, list[Inst]]]]:
    """The instructions that all of a block's lanes run, and the rest for those that go to each successor."""
    shared = [inst for label in block.labels[:2] for inst in label.insts]
    tail = [inst for label in block.labels[2:] for inst in label.insts]
    if len(block.succs) < 2:
        return (shared, [(block.succs[0], tail)]) if block.succs else (shared + tail, [])
    near, far = sorted(block.succs)
    if diverges:
        parting = next(at for at, inst in enumerate(tail) if inst.op.effects & EXEC_OUT or EXEC in _places(inst.defs))
        return shared, [(near, tail), (far, tail[:parting])]
    parting, branch = next((at, inst) for at, inst in enumerate(tail) if inst.target in block.labels[2:])
    assert branch.target is not None
    later = [inst for label in block.labels[block.labels.index(branch.target) :] for inst in label.insts]
    return shared + tail[:parting], [(near, tail[parting : len(tail) - len(later)]), (far, later)]


def _check_registers(machine: MachineFunction, inst: MachineInst, reserved: int) -> None:
    """The rules that hold within one instruction."""
    temps = []
    for operand in inst.defs + inst.uses + inst.moves:
        parts = operand.parts if isinstance(operand, Group) else [operand] if isinstance(operand, Temp) else []
        temps += parts
        if parts and [part.code for part in parts] != _places([operand]):
            raise VerifyError(f"{describe(inst)} has a group whose registers are not in a row")
        if parts and operand.bank == SCALAR and operand.code % min(1 << (operand.size - 1).bit_length(), 4):
            raise VerifyError(f"{describe(inst)} has a misaligned group")
    for temp in temps:
        low, high = (VGPR, 2 * VGPR) if temp.bank == VECTOR else (0, VCC + 2)
        if temp.code == UNASSIGNED or not low <= temp.code < high or reserved >> temp.code & 1:
            raise VerifyError(f"{describe(inst)} has {temp} in a register that it may not use")
    if inst.op.effects & VCC_IN and any(use.code != VCC for use in inst.uses[len(inst.op.sources) :]):
        raise VerifyError(f"{describe(inst)} has a mask outside VCC, where it must be")
    results = [place for place in _places(inst.defs) if place >= VGPR or place < VCC + 2]
    if len(set(results)) < len(results):
        raise VerifyError(f"{describe(inst)} has two results in one register")
    ties = {inst.tied: 0} if inst.tied >= 0 else {}
    overlaps = EARLY_CLOBBER | (MAD64 if "mad64_overlap_hazard" in machine.subtarget.features else 0)
    early = [each for each in inst.defs if each.bank == VECTOR] if inst.op.effects & overlaps and not ties else []
    if isinstance(inst, Statement):
        ties, early = inst.ties, inst.early_results()
        for operands, taken in ((inst.uses, inst.taken_before), (inst.defs, inst.taken_after)):
            if taken & _bits(_places([each for each in operands if isinstance(each, (Temp, Group))])):
                raise VerifyError(f"{describe(inst)} has an operand in a register that it names or clobbers")
    if any(inst.uses[use].code != inst.defs[result].code for use, result in ties.items()):
        raise VerifyError(f"{describe(inst)} has a tied operand outside its result's registers")
    if early and _bits(_places(early)) & _bits(_places(inst.uses)):
        raise VerifyError(f"{describe(inst)} writes a result over a source that it has yet to read")


def verify_registers(machine: MachineFunction) -> None:
    """What can be checked with no record."""
    reserved = 3 << SCRATCH_SGPRS | _bits(VGPR + code for code in machine.lane_vgprs)
    reserved |= LANE_SGPRS | machine.wide_vgprs if machine.is_graphics else 0
    if machine.frame.moves_stack or not machine.is_entry:
        reserved |= 1 << STACK_POINTER | 1 << max(machine.frame.base, STACK_POINTER)
    check_each(machine, lambda inst: _check_registers(machine, inst, reserved))


def verify_allocation(machine: MachineFunction, record: Record) -> None:
    kept = dict.fromkeys([inst for inst in machine.instructions() if inst in record.insts])
    if list(kept) != [inst for inst in record.insts if inst in kept]:
        raise VerifyError("allocation dropped or reordered instructions")
    checker = _Checker(machine, record)
    checker.follow_wave()
    checker.follow_lanes()
