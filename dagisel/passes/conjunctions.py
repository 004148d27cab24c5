"""Takes apart the lane mask of a divergent branch, so that the `exec` pass can narrow EXEC by one term at a time."""

from typing import Final

from dagisel.isa.inst import SCALAR, Inst, Label, Operand
from dagisel.isa.table import CALL, MODE_IN, MODE_OUT, SCC_IN, SCC_OUT
from dagisel.mir.blocks import writes_exec
from dagisel.mir.model import GLUED, Group, MachineFunction, MachineInst, Temp, temps_in

_MOST_TERMS: Final = 9


def _take_copies(insts: list[Inst], end: int) -> list[Inst]:
    start = end
    while start and isinstance(user := insts[start], MachineInst) and user.flags & GLUED:
        start -= 1
    copies = insts[start:end]
    made = {temp for copy in copies for temp in temps_in(copy.defs)}
    if not copies or any(copy.op.name not in ("v_mov_b32", "s_mov_b32") for copy in copies) or len(made) < len(copies):
        return []
    if any(not made.isdisjoint(temps_in(later.uses)) for later in insts[end + 1 :]):
        return []
    del insts[start:end]
    return copies


class Conjunctions:
    def __init__(self, machine: MachineFunction) -> None:
        self.subtarget = machine.subtarget
        suffix = f"_b{self.subtarget.wave_size}"
        self.both, self.only_first, self.negation = "s_and" + suffix, "s_and_not1" + suffix, "s_not" + suffix
        self.shared: set[Temp] = set()  # the SGPRs with several readers
        if self.subtarget.optimize and any(block.diverges for block in machine.blocks):
            read: set[Temp] = set()
            for block in machine.blocks:
                for inst in block.labels[0].insts:
                    for use in inst.uses:
                        if use.bank == SCALAR:
                            for temp in temps_in([use]):
                                (self.shared if temp in read else read).add(temp)

    def take_apart(
        self, body: Label, tail: Label, lanes: Operand
    ) -> tuple[list[tuple[bool, Operand]], list[MachineInst]]:
        """The masks, each with whether it is inverted, and the comparisons. Their instructions leave the body.

        The copies that are glued to a comparison follow it to the tail, so that they stay next to it.
        """
        masks: list[tuple[bool, Operand]] = []
        tests: list[MachineInst] = []
        terms = [(False, lanes)]
        for inverted, term in terms:
            inst = None if inverted else self._movable_maker(body.insts, term)
            name = inst.op.name if inst is not None else ""
            if inst is not None and name.startswith("v_cmp_") and not inst.fields.keys() & {"dpp_ctrl", "dpp8"}:
                tests.append(inst)
                tail.insts += _take_copies(body.insts, body.insts.index(inst))
            elif inst is not None and name == self.negation:
                terms.append((True, inst.uses[0]))
            elif inst is not None and name in (self.both, self.only_first) and len(terms) < _MOST_TERMS:
                terms += [(False, inst.uses[0]), (name == self.only_first, inst.uses[1])]
            else:
                masks.append((inverted, term))
                continue
            body.insts.remove(inst)
        return masks, tests

    def _movable_maker(self, insts: list[Inst], mask: Operand) -> MachineInst | None:
        """The instruction that makes a mask for one reader, if it would give the same at the end of the body."""
        temps = temps_in([mask])
        if not temps or not self.shared.isdisjoint(temps):
            return None
        passed = 0  # the effects of what comes after it
        scc_is_read = is_held = False
        for inst in reversed(insts):
            assert isinstance(inst, MachineInst)
            effects = inst.op.effects
            if inst.defs and inst.defs[0].bank == SCALAR and temps_in(inst.defs) == temps:
                mode_changes = passed & (MODE_OUT | CALL) if self.subtarget.mode_varies else 0
                if is_held or effects & SCC_OUT and scc_is_read or effects & MODE_IN and mode_changes:
                    return None
                is_steady = all(isinstance(use, (Temp, Group)) or use.bank != SCALAR for use in inst.uses)
                return inst if is_steady else None
            if writes_exec(inst):
                return None
            passed |= effects
            scc_is_read = effects & SCC_IN != 0 or scc_is_read and not effects & SCC_OUT
            is_held = inst.flags & GLUED != 0
        return None
