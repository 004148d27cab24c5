"""Follows each machine instruction through the passes after selection.

A pass that makes an instruction for another hands on that one's location. So each is given a location of its own as
soon as it is seen, and whatever turns up with that location later is its child.
"""

from dataclasses import dataclass, field
from typing import Final

from dagisel.isa.inst import Inst, Operand
from dagisel.mir.location import Location
from dagisel.mir.model import (
    EDGE,
    INPUTS,
    IS_COPY,
    IS_RELOAD,
    OUTPUTS,
    RELOAD,
    SPILL,
    MachineFunction,
    MachineInst,
    Temp,
    temps_in,
)
from dagisel.views.names import NO_KEY

_ROLES: Final = {SPILL: "spill", RELOAD: "reload", EDGE: "edge", INPUTS: "inputs", OUTPUTS: "outputs"}


@dataclass(eq=False)
class Origin:
    inst: MachineInst
    made_by: str  # a pass
    name: str  # of the instruction, as it was made
    parent: "Origin | None" = None  # that it was made for, or in place of
    replaces: bool = False  # its parent
    role: str = ""  # one of _ROLES, copy or remake
    block: str = ""  # the IR's name, if it was made while there were blocks
    is_head: bool = False  # of that block
    keys: list[int] = field(default_factory=list)  # the IR values that it serves, the nearest first
    held: list[Temp] = field(default_factory=list)  # what it moves
    changes: list[tuple[str, str, str]] = field(default_factory=list)  # a pass, and the names before and after it
    gone_after: str = ""
    children: "list[Origin]" = field(default_factory=list)

    @property
    def root(self) -> "Origin":
        """The first of the instructions that it stands for."""
        return self.parent.root if self.parent is not None and self.replaces else self

    def heirs(self) -> "list[Origin]":
        """What is left of it in the code."""
        if not self.gone_after:
            return [self]
        return [heir for child in self.children if child.replaces for heir in child.heirs()]


def halves(inst: Inst) -> list[MachineInst]:
    return [half for half in (inst, inst.partner) if isinstance(half, MachineInst)]


class Lineage:
    def __init__(self) -> None:
        self.origins: dict[Inst, Origin] = {}
        self.temp_keys: dict[Operand, int] = {}  # the IR value in each temp
        self.inputs: dict[Operand, Operand] = {}  # the register that a temp arrives in
        self._alive: dict[MachineInst, str] = {}  # each with its name
        self._owners: dict[Location, Origin] = {}
        self._temps: dict[MachineInst, list[Temp]] = {}  # before allocation
        self._originals: dict[Operand, Operand] = {}  # of those that allocation made

    def observe(self, name: str, machine: MachineFunction) -> None:
        alive = {half: half.op.name for inst in machine.instructions() for half in halves(inst)}
        made = []
        for inst, op in alive.items():
            before = self._alive.get(inst)
            if before is None:
                made.append(self._add(inst, name, alive))
            elif before != op:
                self.origins[inst].changes.append((name, before, op))
        for inst in self._alive.keys() - alive.keys():
            self.origins[inst].gone_after = name
        for block in machine.blocks if made else ():
            for at, label in enumerate(block.labels):
                for origin in (self.origins[inst] for inst in label.insts):
                    if not origin.block:
                        origin.block, origin.is_head = machine.label_names.get(block.labels[0], ""), at == 0
        if name == "allocate":
            self._follow_temps(made)
        self._alive = alive

    def _add(self, inst: MachineInst, name: str, alive: dict[MachineInst, str]) -> Origin:
        given = inst.location or Location("", NO_KEY)
        origin = self.origins[inst] = Origin(inst, name, inst.op.name, role=_ROLES.get(inst.op, ""))
        if not origin.role and name in ("select", "allocate") and inst.flags & (IS_COPY | IS_RELOAD):
            origin.role = "remake" if inst.flags & IS_RELOAD else "copy"
        origin.keys = [given.ordinal] if given.ordinal != NO_KEY else []
        if (parent := self._owners.get(given)) is not None:
            origin.parent, origin.replaces, origin.keys = parent, parent.inst not in alive, list(parent.keys)
            parent.children.append(origin)
            if origin.replaces and not origin.role:
                origin.role, origin.held = parent.role, _moved_by(inst, parent.inst) or parent.held
                origin.keys = self.keys_of(origin.held) or origin.keys
        own = inst.location = Location(given.value, given.ordinal, given.source_points)
        own.line = given.line
        self._owners[own] = origin
        return origin

    def keys_of(self, temps: list[Temp]) -> list[int]:
        keys = [self.temp_keys.get(self.original(temp), NO_KEY) for temp in temps]
        return [key for key in dict.fromkeys(keys) if key != NO_KEY]

    def original(self, temp: Operand) -> Operand:
        return self._originals.get(temp, temp)

    def name_temps(self, keys: dict[Operand, int]) -> None:
        """Just before allocation. A temp that holds no value whole is known by the instruction that defines it."""
        self.temp_keys = dict(keys)
        for inst in self._alive:
            origin = self.origins[inst]
            self._temps[inst] = temps_in(inst.defs + inst.uses + inst.moves)
            if inst.op is INPUTS:
                self.inputs.update(zip(inst.defs, inst.moves, strict=True))
            elif origin.role == "copy":
                origin.held = temps_in(inst.uses)
            for key in (self.keys_of(origin.held) or origin.keys)[:1]:
                for temp in temps_in(inst.defs):
                    self.temp_keys.setdefault(temp, key)
        for origin in (self.origins[inst] for inst in self._alive):
            if origin.is_head and origin.made_by == "exec":
                origin.keys = self.keys_of(temps_in(origin.inst.uses))

    def _follow_temps(self, made: list[Origin]) -> None:
        """A new temp is the one whose place it took in an instruction, or the one that it is a copy of."""
        old = {temp for temps in self._temps.values() for temp in temps}
        for inst, before in self._temps.items():
            after = temps_in(inst.defs + inst.uses + inst.moves)
            if len(after) == len(before):
                self._originals.update((new, was) for new, was in zip(after, before, strict=True) if new not in old)
        copies = [temps_in(origin.inst.defs + origin.inst.uses) for origin in made if origin.role == "copy"]
        for temps in copies + copies[::-1]:
            for known in [self.original(temp) for temp in temps if self.original(temp) in old][:1]:
                self._originals.update({temp: known for temp in temps if self.original(temp) not in old})
        for origin in made:
            origin.held = origin.held or temps_in(origin.inst.defs or origin.inst.uses)
            origin.keys = self.keys_of(origin.held) or origin.keys


def _moved_by(move: Inst, parallel: MachineInst) -> list[Temp]:
    """The part of a parallel move that one instruction does."""
    targets = parallel.defs if parallel.op is INPUTS else parallel.moves
    named = parallel.uses if parallel.op is OUTPUTS else targets
    written = {result.code for result in move.defs}
    if parallel.op not in (EDGE, INPUTS, OUTPUTS):
        return []
    return temps_in([temp for target, temp in zip(targets, named) if target.code in written])
