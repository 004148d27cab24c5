"""The switches pass: sets EXEC around the instructions that run for other lanes than their block does.

It comes after allocation, so every copy and spill runs for the block's own lanes. It also writes a shader's start, and
the end of a wave that has no live lane left.

    buffer_store_b32 v0, ...   ! exact      ->      s60 = s_and_saveexec_b32 s64
                                                    buffer_store_b32 v0, ...
                                                    exec_lo = s_mov_b32 s60
"""

from typing import Final

from dagisel.isa.constants import constant, word
from dagisel.isa.inst import EXEC, M0, NO_ADDRESS, Inst, Label, Operand, register
from dagisel.isa.table import BRANCH, CALL, ENDS, SALU, SCC_IN, SCC_OUT, SMEM
from dagisel.mir import lanes
from dagisel.mir.abi import LIVE_LANES, SAVED_LANES, SAVED_SCC
from dagisel.mir.blocks import writes_exec
from dagisel.mir.causes import Cause
from dagisel.mir.model import EXACT, ORDER, QUADS, RETURN, WAVE, MachineFunction, MachineInst
from dagisel.mir.registers import bits_of
from dagisel.passes.lanes.sources import reads_exec

_MODES: Final = EXACT | QUADS | WAVE
_COLOUR: Final = 0  # export targets
_DEPTH: Final = 8


def switch_lanes(machine: MachineFunction) -> None:
    switches = _Switches(machine)
    only_ends = machine.is_entry and not machine.has_results
    for label, following in zip(machine.labels, [*machine.labels[1:], machine.labels[0]], strict=True):
        is_last = only_ends and [inst.op for inst in following.insts] == [RETURN]
        label.insts = switches.switched(_without_repeated_m0(label.insts), is_last)
    switches.write_start()
    switches.write_end()


def _without_repeated_m0(insts: list[Inst]) -> list[MachineInst]:
    """Each parameter load was selected with a move of its own."""
    kept = []
    source: Operand | None = None
    for inst in insts:
        assert isinstance(inst, MachineInst)
        written = bits_of(inst.defs)
        if written >> M0 & 1:
            new = inst.uses[0] if inst.op.name == "s_mov_b32" else None
            if source is not None and new is not None and (new.code, new.value) == (source.code, source.value):
                continue
            source = new
        elif source is not None and (written & bits_of([source]) or inst.op.effects & CALL):
            source = None
        kept.append(inst)
    return kept


def _runs_for_any_lanes(inst: MachineInst) -> bool:
    op = inst.op
    is_scalar = op.unit in (SALU, SMEM) and not op.effects & (BRANCH | CALL | ENDS)
    return op is ORDER or is_scalar and not reads_exec(inst) and not writes_exec(inst)


def _is_scc_live(insts: list[MachineInst], at: int) -> bool:
    for place in range(at, len(insts)):
        if insts[place].op.effects & (SCC_IN | SCC_OUT):
            return insts[place].op.effects & SCC_IN != 0
    return False


class _Switches:
    def __init__(self, machine: MachineFunction) -> None:
        self.machine = machine
        self.size = size = machine.subtarget.mask_dwords
        self.exec, self.live, self.saved = register(EXEC, size), register(LIVE_LANES, size), register(SAVED_LANES, size)
        self.ones = constant(-1, f"b{32 * size}") or word(0)

    def _make(self, name: str, defs: list[Operand], uses: list[Operand]) -> MachineInst:
        return MachineInst(self.machine.subtarget.isa[name.replace("_bM", f"_b{32 * self.size}")], defs, uses)

    def _because(self, code: list[MachineInst], kind: str, other: MachineInst) -> list[Inst]:
        if self.machine.causes is not None:
            self.machine.lane_causes.update(dict.fromkeys(code, Cause(kind, other)))
        return [inst.at(other) for inst in code]

    def switched(self, insts: list[MachineInst], is_last: bool) -> list[Inst]:
        """It ends with the block's own lanes on, unless it is the last thing that the wave does."""
        code: list[Inst] = []
        mode = 0
        last: MachineInst | None = None  # that ran in `mode`
        for at, inst in enumerate(insts):
            wanted = mode if _runs_for_any_lanes(inst) else inst.flags & _MODES
            if inst.op is RETURN:  # the code that takes the results runs for the live lanes
                wanted = 0
            if wanted != mode:
                switch = self._switch(mode, wanted, _is_scc_live(insts, at))
                code += self._because(switch, "switch" if wanted else "switch-back", inst if wanted else last or inst)
            if inst.op is RETURN and inst.flags & EXACT:
                code += self._because([self._make("s_and_bM", [self.exec], [self.exec, self.live])], "results", inst)
            mode, last = wanted, inst if inst.flags & _MODES else last
            code.append(inst)
        if mode and last is not None and not is_last:
            code += self._because(self._switch(mode, 0, False), "switch-back", last)
        return code

    def _switch(self, old: int, new: int, keeps_scc: bool) -> list[MachineInst]:
        make, everyone, saved = self._make, self.exec, self.saved
        if not new:
            return [make("s_mov_bM", [everyone], [saved])]
        save = [] if old else [make("s_mov_bM", [saved], [everyone])]
        if new == WAVE and (old or keeps_scc):
            return [*save, make("s_mov_bM", [everyone], [self.ones])]
        if new == WAVE:
            return [make("s_or_saveexec_bM", [saved], [self.ones])]
        if new == QUADS:
            code = [*save, make("s_wqm_bM", [everyone], [saved if old else everyone])]
        elif old:
            code = [make("s_and_bM", [everyone], [saved, self.live])]
        else:
            code = [make("s_and_saveexec_bM", [saved], [self.live])]
        if keeps_scc:
            scc = register(SAVED_SCC)
            return [make("s_cselect_b32", [scc], [word(1), word(0)]), *code, make("s_cmp_lg_u32", [], [scc, word(0)])]
        return code

    def write_start(self) -> None:
        """It comes before the arguments are moved, since the lanes that it turns on have theirs too."""
        machine, insts = self.machine, self.machine.instructions()
        code: list[Inst] = []
        for inst in [inst for inst in insts if inst.op is lanes.INIT_EXEC]:
            code += self._because(self._init_exec(inst.fields), "init-exec", inst)
        reader = next((inst for inst in insts if bits_of(inst.uses) >> LIVE_LANES & 1), None)
        if reader is not None and machine.is_entry:
            code += self._because([self._make("s_mov_bM", [self.live], [self.exec])], "live", reader)
        for inst in [inst for inst in insts if inst.op is lanes.START_HELPERS]:
            inst.op, inst.defs, inst.uses = machine.subtarget.isa[f"s_wqm_b{32 * self.size}"], [self.exec], [self.exec]
            code.append(inst)
        for label in machine.labels if code else []:
            label.insts = [inst for inst in label.insts if inst.op is not lanes.INIT_EXEC and inst is not code[-1]]
        machine.labels[0].insts[:0] = code

    def _init_exec(self, fields: dict[str, int]) -> list[MachineInst]:
        make = self._make
        if "sgpr" not in fields:
            halves = [word(fields.get(half, 0)) for half in ("low", "high")[: self.size]]
            if all(half.value == 0xFFFFFFFF for half in halves):
                return [make("s_mov_bM", [self.exec], [self.ones])]
            return [make("s_mov_b32", [register(EXEC + at)], [half]) for at, half in enumerate(halves)]
        count = register(SAVED_SCC)
        return [
            make("s_bfe_u32", [count], [register(fields["sgpr"]), word(7 << 16 | fields.get("shift", 0))]),
            make("s_bfm_bM", [self.exec], [count, word(0)]),
            make("s_cmp_eq_u32", [], [count, word(32 * self.size)]),
            make("s_cmov_bM", [self.exec], [self.ones]),
        ]

    def write_end(self) -> None:
        """A wave with no live lane ends at once, so no skip to the block where lanes are gone is ever taken."""
        machine = self.machine
        gone: list[Label] = []
        if machine.labels[-1].insts and "gone" in machine.labels[-1].insts[-1].fields:
            while not gone or not machine.labels[-1].insts:
                gone.append(machine.labels.pop())
        end, labels = machine.label(), []
        ender: MachineInst | None = None
        for label in machine.labels:
            insts, label.insts = label.insts, []
            labels.append(label)
            for inst in insts:
                assert isinstance(inst, MachineInst)
                if inst.target in gone and inst.op.name == "s_cbranch_execz":
                    continue
                labels[-1].insts.append(inst)
                if inst.op is lanes.END_UNLESS_SCC:
                    inst.op, inst.target, ender = machine.subtarget.isa["s_cbranch_scc0"], end, inst
                    labels.append(machine.label())
                elif inst.target in gone:
                    inst.target, ender = end, inst
        if ender is not None:
            end.insts = self._because(self._last_words(), "no-lanes", ender)
            labels.append(end)
            if machine.has_results:  # which runs on past the function's end
                labels.append(machine.label())
                for label in [label for label in labels if label.insts and label.insts[-1].op is RETURN]:
                    jump = self._make("s_branch", [], [])
                    jump.target = labels[-1]
                    label.insts += self._because([jump], "past-end", ender)
        machine.labels = labels

    def _last_words(self) -> list[MachineInst]:
        """The hardware waits for a pixel shader's last export, unless it was told that there is none."""
        attributes = self.machine.subtarget.attributes
        has_colour = attributes.get("amdgpu-color-export", "1") != "0"
        code = []
        if self.machine.convention == "amdgpu_ps" and (has_colour or attributes.get("amdgpu-depth-export", "0") != "0"):
            code = [self._make("s_mov_bM", [self.exec], [word(0)]), self._make("exp", [], [NO_ADDRESS] * 4)]
            code[1].fields = {"target": _COLOUR if has_colour else _DEPTH, "done": 1}
        return [*code, self._make("s_endpgm", [], [])]
