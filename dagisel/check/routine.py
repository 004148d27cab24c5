"""A function's control-flow graph, found by decoding along every path from its entry."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Final

from dagisel.check.finding import Finding
from dagisel.check.step import Step
from dagisel.errors import DecodeError
from dagisel.isa.inst import CONSTANT, EXEC, LITERAL, NULL
from dagisel.isa.table import BRANCH, CALL, CONDITIONAL, ENDS, SALU, instruction_set
from dagisel.loader.code_object import CodeObject, Kernel
from dagisel.loader.elf import Relocation, Section
from dagisel.target import elf

_GOT_RELOCATIONS: Final = (elf.R_GOTPCREL, elf.R_GOTPCREL32_LO, elf.R_GOTPCREL32_HI)


@dataclass(frozen=True)
class Place:
    """An address. Only a relocatable object needs the section, since all of its sections start at zero."""

    section: Section | None
    address: int
    in_got: bool = False  # the register holds the address of a pointer to this place


class Image:
    """A file, indexed for following addresses through it."""

    def __init__(self, file: CodeObject) -> None:
        self.file = file
        self.isa = instruction_set(file.chip)
        self.relocations: dict[Place, Relocation] = {self.place(r.section, r.offset): r for r in file.relocations}
        # Outside HSA, LLVM writes relocations without addends. Where they lead is not followed.
        self.unknown_literals = {
            Place(file.sections[table.info], int.from_bytes(table.data[at : at + 8], "little"))
            for table in file.sections
            if table.type == elf.SHT_REL and table.info < len(file.sections)
            for at in range(0, len(table.data), elf.REL_BYTES)
        }

    def place(self, section: Section | None, address: int) -> Place:
        return Place(None if self.file.is_linked else section, address)

    def code_section(self, place: Place) -> Section | None:
        for section in self.file.sections:
            inside = 0 <= place.address - section.address < len(section.data)
            if section.is_code and inside and (self.file.is_linked or section is place.section):
                return section
        return None


class Routine:
    """A kernel, a shader or a callable function. `end` is where its symbol, or else its section, ends."""

    def __init__(self, image: Image, name: str, section: Section, start: int, size: int, wave_size: int) -> None:
        self.image = image
        self.features = image.file.chip.features
        self.name = name
        self.section = section
        self.start = start
        self.end = start + size if size else section.address + len(section.data)
        self.is_sized = size > 0
        self.wave_size = wave_size
        self.kernel: Kernel | None = None
        self.callees: list[Place] = []
        self.long_branches: set[Step] = set()  # the s_getpc_b64 that each one starts with
        self.pc_registers = 0  # all that an s_getpc_b64 writes
        self.findings: list[Finding] = []
        self.steps = self._decode()
        # A call into the middle of its own path names no other function.
        inner = {step.address for step in self.steps} - {start}
        self.callees = [to for to in self.callees if to.section not in (None, section) or to.address not in inner]
        self.entry = next((step for step in self.steps if step.address == start), None)
        # Outside HSA a shader too may end in a jump, to the next of a chain.
        is_hsa = image.file.os_abi == elf.OS_ABIS["amdhsa"]
        self.is_callable = any(step.leaves if is_hsa else step.returns for step in self.steps)

    def finding(self, name: str, step: Step, message: str, is_error: bool = True) -> Finding:
        return Finding(name, self.name, step.address, f"{step} {message}", is_error)

    def shows_wave_size(self) -> int:
        """The wave size that its use of EXEC implies, or zero. Only a kernel's is written in the file."""
        sizes = set()
        for step in self.steps:
            if step.op.unit == SALU:
                sizes |= {each.size for each in step.inst.defs + step.inst.uses if each.code == EXEC}
                if "exec_b" in step.op.name:
                    sizes.add(step.inst.defs[0].size)
        return 32 * max(sizes, default=0)

    def _decode(self) -> list[Step]:
        steps: dict[int, Step] = {}
        edges: list[tuple[Step, int]] = []
        # With each address, what is known of SGPR pairs on the first path that reaches it.
        waiting: list[tuple[int, dict[int, tuple[Place, Step]]]] = [(self.start, {})]
        while waiting:
            address, pointers = waiting.pop()
            if address in steps or address == self.end:
                continue
            try:
                step = steps[address] = Step(self.image.isa, self.section, address, self.wave_size)
            except DecodeError as error:
                message = f"{error.message}, so the code after it is not checked"
                self.findings.append(Finding("unknown-instruction", self.name, address, message))
                continue
            targets = self._targets(step, pointers)
            if pointers or step.op.name == "s_getpc_b64":
                pointers = self._follow_pointers(step, pointers)
            for target in targets:
                edges.append((step, target))
                waiting.append((target, pointers))
        for step, target in edges:
            step.runs_on |= target == self.end
            if target in steps:
                step.successors.append(steps[target])
                steps[target].predecessors.append(step)
        return [steps[address] for address in sorted(steps)]

    def _targets(self, step: Step, pointers: dict[int, tuple[Place, Step]]) -> list[int]:
        effects, after = step.op.effects, step.address + step.size
        if not effects & (BRANCH | CALL | ENDS):
            return [] if step.op.name == "s_code_end" else [after]
        relative = step.branch_target
        if effects & BRANCH:
            onward = [after] if effects & CONDITIONAL else []
            if self.start <= relative <= self.end:
                return [relative, *onward]
            self.findings.append(self.finding("wild-branch", step, "jumps out of its function"))
            return onward
        if not step.inst.uses:
            if effects & CALL:
                self.callees.append(self.image.place(self.section, relative))
            return [after] if effects & CALL else []
        known = pointers.get(step.inst.uses[0].code)
        if known is not None:
            place, getpc = known
            is_here = place.section in (None, self.section) and self.start < place.address < self.end
            # A jump to the entry, or to whatever follows the end, is a tail call.
            if effects & ENDS and is_here:
                self.long_branches.add(getpc)
                return [place.address]
            self.callees.append(place)
        step.leaves = bool(effects & ENDS)
        return [] if step.leaves else [after]

    def _follow_pointers(self, step: Step, before: dict[int, tuple[Place, Step]]) -> dict[int, tuple[Place, Step]]:
        """Follows the low word of each address that comes from s_getpc_b64; no code is 2 GiB long."""
        inst, name = step.inst, step.op.name
        after = {code: known for code, known in before.items() if not step.writes >> code & 1}
        if name == "s_getpc_b64":
            self.pc_registers |= step.writes
            after[inst.defs[0].code] = self.image.place(self.section, step.address + step.size), step
        elif inst.uses and inst.uses[0].code in before and inst.defs:
            source, getpc = before[inst.uses[0].code]
            place = None
            if name in ("s_mov_b32", "s_mov_b64"):
                place = source
            elif name in ("s_add_u32", "s_add_nc_u64") and inst.uses[1].bank == CONSTANT:
                place = self._add(step, source)
            elif name == "s_load_b64" and inst.uses[1].code == NULL and not inst.fields.get("offset"):
                place = self._load(source)
            if place is not None:
                after[inst.defs[0].code] = place, getpc
        return after

    def _add(self, step: Step, source: Place) -> Place | None:
        addend = step.inst.uses[1]
        literal_at = step.address + 4
        if Place(self.section, literal_at) in self.image.unknown_literals:
            return None
        relocation = self.image.relocations.get(Place(self.section, literal_at)) if addend.code == LITERAL else None
        if relocation is None:
            return replace(source, address=source.address + (addend.value & 0xFFFFFFFF ^ 1 << 31) - (1 << 31))
        if relocation.symbol.section is None:
            return None
        address = relocation.symbol.value + relocation.addend + source.address - literal_at
        return Place(relocation.symbol.section, address, relocation.type in _GOT_RELOCATIONS)

    def _load(self, source: Place) -> Place | None:
        if source.in_got:
            return replace(source, in_got=False)
        relocation = self.image.relocations.get(source)
        if relocation is None:
            return None
        return self.image.place(relocation.symbol.section, relocation.symbol.value + relocation.addend)
