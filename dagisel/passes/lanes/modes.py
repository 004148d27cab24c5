"""The lanes pass: decides which lanes each instruction runs for.

A derivative reads the other three lanes of a quad, so *helper* lanes must run whatever it depends on, and must write
nothing. They are turned on as the shader starts, and follow its branches like any lane. Up to the last instruction that
needs them, a store is marked `exact`, and `switches` narrows EXEC around it after allocation, so that no copy or spill
can miss them. After that they leave, as killed lanes do: by a branch to a last block that the wave never goes to.

    %v1 = v_mul_f32 %v0, 2.0                  start_helpers
    buffer_store_b32 %v1, ...                 %v1 = v_mul_f32 %v0, 2.0
    %v2 = image_sample %v1, ...      ->       buffer_store_b32 %v1, ...      ! exact
    exp %v2, ...                              %v2 = image_sample %v1, ...
    return                                    branch_lanes s64, bb1, bb2
                                         bb1: exp %v2, ...
                                              return
                                         bb2: return gone:1

What must run for lanes that are off is left to `wide.py`. It assumes the form that selection leaves.
"""

from typing import Final

from dagisel.ir.model import Unsupported
from dagisel.ir.types import FLAT
from dagisel.isa.inst import EXEC, SCALAR, VECTOR, Inst, Operand, register
from dagisel.isa.table import ATOMIC, CALL, EXPORT, LDS_DIRECT, LOAD, NEEDS_LANES, STORE, VALU, WHOLE_QUAD
from dagisel.mir import lanes
from dagisel.mir.abi import LANE_SGPRS, LIVE_LANES
from dagisel.mir.blocks import head_length, tail_start
from dagisel.mir.model import (
    BRANCH_LANES,
    EDGE,
    EXACT,
    GLUED,
    OUTPUTS,
    QUADS,
    RETURN,
    WAVE,
    Group,
    MachineBlock,
    MachineFunction,
    MachineInst,
    Temp,
    temps_in,
)
from dagisel.passes.lanes.sources import Sources, sees_lanes
from dagisel.passes.lanes.wide import Widener

_DUAL_SOURCE_TARGETS: Final = (21, 22)


def choose_lanes(machine: MachineFunction) -> None:
    if machine.named & LANE_SGPRS:
        raise Unsupported("in graphics or whole-wave code, inline assembly cannot name s58, s[60:61] or s[64:65]")
    sources = Sources(machine)
    helpers = _Helpers(sources)
    widener = Widener(sources, helpers.strict)
    helpers.plan()
    widener.rewrite()
    helpers.rewrite()


def _is_for_live_lanes(inst: MachineInst) -> bool:
    """Whether its effect would be seen. A helper's private memory is its own."""
    return inst.op.unit == EXPORT or inst.op.effects & (STORE | ATOMIC) != 0 and inst.op.format != "SCRATCH"


def _may_fault(inst: MachineInst) -> bool:
    return inst.op.effects & (LOAD | STORE) != 0 and inst.op.format in ("GLOBAL", "FLAT", "SCRATCH")


def _takes_all_lanes(inst: MachineInst) -> bool:
    """Whether it acts for all of its block's lanes at once: a call, a kill, a trap or a message."""
    op = inst.op
    return op.effects & (CALL | NEEDS_LANES) != 0 and op.unit != VALU and op.unit != EXPORT and op is not RETURN


def _is_strict_in_quads(inst: MachineInst) -> bool:
    return inst.op is lanes.STRICT_WQM or inst.op.unit == EXPORT and inst.fields.get("target") in _DUAL_SOURCE_TARGETS


class _Helpers:
    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self.machine = sources.machine
        self.insts = list(sources.homes)
        self.needs = self._needs()  # of helper lanes
        self.early = self._early_loads()
        self.strict = self._strict()
        self.last: list[int] = []  # by block: the last place where a need lies ahead
        self.next_needs: list[MachineInst | None] = []  # by block: one that lies past its end
        self.helped: set[MachineInst] = set()  # what the needs depend on
        self.drops: dict[MachineInst, MachineInst] = {}  # helpers leave before each, for the sake of another
        self.keeps_helpers: set[MachineInst] = set()  # of the kills
        self._find_region()

    def _needs(self) -> set[MachineInst]:
        machine = self.machine
        if not machine.is_entry:
            return set()
        is_pixel = machine.convention == "amdgpu_ps"
        has_outputs = "amdgpu-ps-wqm-outputs" in machine.subtarget.attributes
        needs = {
            inst
            for inst in self.insts
            if inst.op is lanes.WQM
            or (is_pixel and inst.op.effects & WHOLE_QUAD)
            or (has_outputs and inst.op is OUTPUTS and any(place.bank == VECTOR for place in inst.moves))
        }
        if needs:
            needs.update([inst for inst in self.insts if inst.op is lanes.SOFT_WQM or inst.op is lanes.SET_INACTIVE])
        if needs and all(inst.op is not lanes.KILL for inst in self.insts):  # so quads stay whole, outside branches
            strict = [inst for inst in self.insts if _is_strict_in_quads(inst)]
            needs.update([inst for inst in strict if self.sources.has_every_lane(self.sources.homes[inst])])
        return needs

    def _early_loads(self) -> set[MachineInst]:
        """The parameter loads that are made and used while the first quads are still whole, and their users."""
        if not self.needs and any(inst.op is lanes.SET_INACTIVE for inst in self.insts):
            return set()  # it would take their helpers for active lanes
        first: set[MachineInst] = set()
        for inst in self.sources.code[0] if self.machine.is_entry else []:
            if _takes_all_lanes(inst) or inst.op is EDGE:
                break
            first.add(inst)
        loads = {temp: [inst] for inst in first if inst.op.unit == LDS_DIRECT for temp in temps_in(inst.defs)}
        for inst in self.insts if loads else []:
            for temp in temps_in(inst.uses):
                loads.get(temp, []).append(inst)
        return {inst for group in loads.values() if first.issuperset(group) for inst in group}

    def _strict(self) -> list[tuple[MachineInst, int]]:
        """What needs lanes that may be off. A called function cannot turn helpers on for good."""
        found = []
        for inst in self.insts:
            if inst.op is lanes.STRICT_WWM or inst.op is lanes.SET_INACTIVE:
                found.append((inst, WAVE))
            elif inst.op.unit == LDS_DIRECT:
                found += [] if inst in self.early else [(inst, QUADS)]
            elif (inst.op is lanes.WQM or _is_strict_in_quads(inst)) and inst not in self.needs:
                found.append((inst, QUADS))
        return found

    def _find_region(self) -> None:
        code, blocks = self.sources.code, self.machine.blocks
        own = [[inst for inst in insts if inst in self.needs] for insts in code]
        after: list[MachineInst | None] = [None] * len(blocks)
        pending = [(index, needs[0]) for index, needs in enumerate(own) if needs]
        for index, need in pending:
            for pred in self.sources.graph.preds[index]:
                if after[pred] is None:
                    after[pred] = need
                    pending.append((pred, need))
        self.next_needs = after
        for insts, needs, later in zip(code, own, after, strict=True):
            self.last.append(len(insts) if later else insts.index(needs[-1]) if needs else -1)

    def _mark_helped(self) -> None:
        """Besides the needs' own operands: whatever steers the helpers, or might pass them a value unseen."""
        sources, has_private = self.sources, self.machine.frame.size > 0 or self.machine.frame.is_dynamic
        roots = [(inst, inst) for inst in self.insts if inst in self.needs]
        for insts, last, ahead in zip(sources.code, self.last, self.next_needs, strict=True):
            for inst in reversed(insts[: last + 1]):
                ahead = inst if inst in self.needs else ahead
                assert ahead is not None
                sources.record(inst, "helpers-stay", ahead)
                is_private_store = inst.op.format == "SCRATCH" and inst.op.effects & STORE
                if inst is insts[-1] or is_private_store or _takes_all_lanes(inst) or sees_lanes(inst):
                    roots.append((inst, ahead))
                elif inst.op.effects & STORE and inst.access and inst.access.space == FLAT and has_private:
                    message = "a flat store that may be to private memory is not supported before a derivative"
                    raise Unsupported(message, inst.location)
        seen: set[Temp] = set()
        for root, need in roots:
            kind = "helpers-feed" if root is need else "helpers-steer"
            insts = [root]
            while insts:
                inst = insts.pop()
                if inst in self.helped or _is_for_live_lanes(inst) and inst not in self.needs:
                    continue
                self.helped.add(inst)
                sources.record(inst, "helpers-need" if inst in self.needs else kind, need)
                insts += [known[inst] for known in (sources.setters, sources.feeders) if inst in known]
                temps = temps_in(inst.uses)
                for temp in temps:
                    if temp not in seen:
                        seen.add(temp)
                        temps += temps_in([value for _, value in sources.incoming.get(temp, [])])
                        insts += [sources.makers[temp]] if temp in sources.makers else []

    def plan(self) -> None:
        if not self.needs and not self.early:
            return
        self._mark_helped()
        has_helpers = [False] * len(self.machine.blocks)  # on the way in
        has_helpers[0] = True
        for block in self.machine.blocks:
            if has_helpers[block.index] and self._plan_block(block):
                for successor in block.succs:
                    has_helpers[successor] = True

    def _plan_block(self, block: MachineBlock) -> bool:
        """Says whether helpers are still on at its end."""
        sources, insts, last = self.sources, self.sources.code[block.index], self.last[block.index]
        early = [at for at, inst in enumerate(insts) if inst in self.early]
        for inst in insts[last + 1 : early[-1] + 1] if early else []:
            sources.record(inst, "helpers-load", inst if inst in self.early else insts[early[-1]])
        kept, tail = max([last, *early]), tail_start(block.labels[0].insts)
        has_every_lane = sources.has_every_lane(block.index)
        for at, inst in enumerate(insts):
            if inst.op is lanes.KILL or inst.op is lanes.DEMOTE:
                if at > kept:
                    return False
                self.keeps_helpers.add(inst)
                continue
            is_access = _is_for_live_lanes(inst) or _may_fault(inst) and inst not in self.helped
            is_exact = is_access or at > last and (sees_lanes(inst) or _takes_all_lanes(inst))
            if not is_exact or inst.flags & (QUADS | WAVE):
                continue
            # Where other lanes wait, leaving costs a mask at the join, which an access alone is not worth.
            if has_every_lane or not is_access or inst.op.unit == EXPORT:
                cut = min(at, tail)
                while insts[cut].flags & GLUED or cut and insts[cut - 1].op is OUTPUTS:
                    cut -= 1
                if cut > kept:
                    self.drops[insts[cut]] = inst
                    return False
            inst.flags |= EXACT
            sources.record(inst, "exact", inst)
        if not block.succs:
            insts[-1].flags |= EXACT if self.machine.has_results else 0
        elif last < len(insts) and (
            has_every_lane or len(block.succs) > 1 or self.machine.blocks[block.succs[0]].loop_last >= 0
        ):
            self.drops[insts[max(tail, kept + 1)]] = insts[-1]
            return False
        return True

    def rewrite(self) -> None:
        machine = self.machine
        if self.needs or self.early:
            need = next(inst for inst in self.insts if inst in (self.needs or self.early))
            start, insts = MachineInst(lanes.START_HELPERS, [], []).at(need), machine.blocks[0].labels[0].insts
            insts.insert(head_length(insts), start)
            self.sources.record(start, "helpers-start", need)
        pieces = [self._cut(block) for block in machine.blocks]
        blocks = [piece for own in pieces for piece in own]
        if len(blocks) == len(pieces):
            return
        gone = MachineBlock(0, machine.label())
        gone.labels[0].insts.append(MachineInst(RETURN, [], [], {"gone": 1}))
        machine.blocks = [*blocks, gone]
        for index, block in enumerate(machine.blocks):
            block.index = index
        for own in pieces:
            own[-1].succs = [pieces[successor][0].index for successor in own[0].succs]
            own[0].loop_last = pieces[own[0].loop_last][-1].index if own[0].loop_last >= 0 else -1
            for piece in own[:-1]:
                piece.succs = [piece.index + 1, gone.index]

    def _cut(self, block: MachineBlock) -> list[MachineBlock]:
        """Ends a block wherever lanes leave."""
        machine, pieces = self.machine, [block]
        live = register(LIVE_LANES, machine.subtarget.mask_dwords)
        insts, block.labels[0].insts = block.labels[0].insts, []
        for inst in insts:
            assert isinstance(inst, MachineInst)
            is_kill = inst.op is lanes.KILL or inst.op is lanes.DEMOTE
            if inst in self.drops:
                leave = MachineInst(BRANCH_LANES, [], [live]).at(inst)
                self.sources.record(leave, "helpers-end", self.drops[inst])
                pieces[-1].labels[0].insts.append(leave)
                pieces.append(MachineBlock(0, machine.label()))
                inst.flags &= ~GLUED
            if is_kill:
                pieces[-1].labels[0].insts += self._kill(inst, live, self.sources.has_every_lane(block.index))
                pieces.append(MachineBlock(0, machine.label()))
            elif inst.op is not EDGE or inst.moves:  # its phis may all have been wide
                pieces[-1].labels[0].insts.append(inst)
        return pieces

    def _kill(self, kill: MachineInst, live: Operand, has_every_lane: bool) -> list[Inst]:
        """A geometry shader goes on with no lane, since it has yet to say that it is done."""
        machine, stay = self.machine, kill.uses[0]
        isa, suffix = machine.subtarget.isa, f"_b{machine.subtarget.wave_size}"
        if has_every_lane:
            code = [MachineInst(isa["s_and" + suffix], [live], [live, stay])]
        else:
            killed = self._new_mask()
            code = [
                MachineInst(isa["s_and_not1" + suffix], [killed], [register(EXEC, live.size), stay]),
                MachineInst(isa["s_and_not1" + suffix], [live], [live, killed]),
            ]
        if machine.convention != "amdgpu_gs":
            code.append(MachineInst(lanes.END_UNLESS_SCC, [], []))
        if kill not in self.keeps_helpers:
            stay = live
        elif kill.op is lanes.DEMOTE:
            stay = self._new_mask()
            code.append(MachineInst(isa["s_wqm" + suffix], [stay], [live]))
        code.append(MachineInst(BRANCH_LANES, [], [stay]))
        for inst in code:
            self.sources.record(inst, kill.op.name, kill)
        return [inst.at(kill) for inst in code]

    def _new_mask(self) -> Operand:
        temps = [self.machine.temp(SCALAR) for _ in range(self.machine.subtarget.mask_dwords)]
        return temps[0] if len(temps) == 1 else Group(temps)
