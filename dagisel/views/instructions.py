"""Why each instruction of the final code is there, in sentences."""

import re
from functools import reduce
from operator import or_
from typing import Final

from dagisel.dag.declined import cite
from dagisel.dag.text import printable
from dagisel.isa import table
from dagisel.isa.inst import CONSTANT, VECTOR, Inst
from dagisel.isa.printer import register_name
from dagisel.isa.syntax import DELAY_FIELDS
from dagisel.mir.blocks import writes_exec
from dagisel.mir.causes import Cause
from dagisel.mir.model import IS_ASSEMBLY, IS_RELOAD, IS_SPILL, MachineInst, temps_in
from dagisel.mir.registers import SCC_BIT, SGPR_BITS, VGPR_BITS
from dagisel.passes.allocate.liveness import members
from dagisel.pipeline import PASSES
from dagisel.views.lanes import mode_sentence, reason_for_adding
from dagisel.views.lineage import Origin, halves
from dagisel.views.listing import Line, Listing
from dagisel.views.watch import Watch, listed

_SUMMARIES: Final = {step.name: step.summary for step in PASSES}
_REGISTERS: Final = SGPR_BITS | VGPR_BITS | SCC_BIT
_HAZARDS: Final = {
    "trans-use": "the hardware does not wait for the result of a transcendental instruction",
    "partial-forwarding": "in wave64, results from both sides of a write to EXEC are not forwarded together",
    "mask-write": "in wave64, a write to an SGPR that was read as a lane mask must settle before any SGPR is read",
    "cmpx-permlane": "a permlane may not come straight after a v_cmpx",
    "wmma": "a matrix multiply may not take the result of the one just before as a factor",
    "sgpr-read": "once a vector instruction has read an SGPR pair, the hardware does not wait for later writes to it",
    "system-store": "a store with SCOPE_SYS must not start before earlier accesses are done",
}
_EXPORT_WAITS: Final = {
    "export-source": "An earlier export has yet to read its sources and EXEC, which {user} may overwrite.",
    "parameter": "It waits for a parameter load, since {user} needs {names}.",
    "parameter-overwrite": "An earlier access has yet to read {names}, which {user} overwrites without waiting.",
    "export-priority": "It is for the export-priority hazard (docs/hazards.md): the priority must drop after exports.",
}
_NEEDS_SKIP: Final = {
    table.WAIT: "is a wait", table.BARRIER: "is a barrier", table.BRANCH: "is a branch",
    table.NEEDS_LANES: "is unsafe with no lane on", table.ATOMIC: "is atomic", table.WMMA: "is a matrix multiply",
    table.DOUBLE: "runs at the f64 rate",
}  # fmt: skip
_COUNTERS: Final = {
    table.VMEM: ("vmcnt", "loadcnt"), table.LDS: ("lgkmcnt", "dscnt"), table.SMEM: ("lgkmcnt", "kmcnt"),
}  # fmt: skip
_MOVES: Final = {
    "edge": "It is a move into a phi's register, on the way to its block. The phi is {}.",
    "inputs": "It moves {} out of the register that the launch or the calling convention left it in.",
    "outputs": "It moves {} to the register that the calling convention gives it.",
}
_MOST_CITED: Final = 8


class Instructions:
    def __init__(self, watch: Watch, listing: Listing) -> None:
        self.watch = watch
        self.listing = listing
        self.origins = watch.lineage.origins
        self.causes = watch.job.machine.causes or {}
        self._served: dict[Inst, list[int]] = {}
        self._loads: dict[Inst, list[MachineInst]] = {}
        self.by_key: dict[int, list[MachineInst]] = {}
        for half in (half for line in listing.lines if line.inst for half in halves(line.inst)):
            for key in self.keys(half):
                self.by_key.setdefault(key, []).append(half)

    def keys(self, inst: MachineInst) -> list[int]:
        """The IR values that it serves, the nearest first."""
        if inst not in self._served:
            loaded = [key for load in self.loads(inst) for key in self._keys_in(load, self.awaited(inst))]
            others = [key for other in self._is_for(inst) for key in self.origins[other].keys[:1]]
            keys = loaded or others or self.origins[inst].keys
            self._served[inst] = [key for key in dict.fromkeys(keys) if key in self.watch.names.values]
        return self._served[inst]

    def _is_for(self, inst: MachineInst) -> list[Inst]:
        if inst.op.name == "s_delay_alu":
            return [delayed for delayed, _ in self._delays(inst)]
        causes = self.causes.get(inst, []) if inst.target is None else []
        return [cause.inst for cause in causes if cause.inst and cause.inst in self.origins][:1]

    def _keys_in(self, inst: Inst, registers: int) -> list[int]:
        """The values in some of its results, since one load may serve several. Failing that, its own."""
        temps = [temp for temp in temps_in(inst.defs) if registers >> temp.code & 1]
        keys = self.watch.lineage.keys_of(temps) or self.origins[inst].keys[:1]
        return [key for key in keys if key in self.watch.names.values]

    def awaited(self, wait: MachineInst) -> int:
        return reduce(or_, [cause.registers for cause in self.causes.get(wait, ()) if cause.kind == "loaded"], 0)

    def loads(self, wait: MachineInst) -> list[MachineInst]:
        """Those whose results a wait is for."""
        if wait not in self._loads:
            awaited = self.awaited(wait)
            writers = self.listing.writers(wait, awaited & _REGISTERS) if awaited else []
            self._loads[wait] = [load for load in writers if _counts(self.listing.texts[wait], load)]
        return self._loads[wait]

    def sentences(self, inst: MachineInst) -> list[str]:
        lines = self.reason(inst) + self.lanes(inst) + self._changes(self.origins[inst])
        unnamed = [phrase for phrase in map(self.watch.names.phrase, self.keys(inst)) if phrase not in " ".join(lines)]
        return lines + ([f"It serves {listed(unnamed)}."] if unnamed else [])

    def _need(self, inst: Inst) -> str:
        keys = [key for key in self.origins[inst].keys if key in self.watch.names.values]
        return self.watch.names.phrase(keys[0]) if keys else self.origins[inst].name

    def _lane_cause(self, inst: MachineInst) -> Cause | None:
        """Its own, or that of what it stands for."""
        causes, origin = self.watch.job.machine.lane_causes, self.origins[inst]
        while origin.inst not in causes and origin.replaces and origin.parent is not None:
            origin = origin.parent
        return causes.get(origin.inst)

    def lanes(self, inst: MachineInst) -> list[str]:
        """The scalar unit runs alike for any lanes."""
        is_scalar = inst.op.unit in (table.SALU, table.SMEM, table.CONTROL)
        return [] if is_scalar else list(filter(None, [mode_sentence(self._lane_cause(inst), self._need)]))

    def label(self, line: Line) -> str:
        """For a line that is no instruction."""
        if line.text.startswith("\t"):
            return "It is a directive: it gives the place in the source of the code that follows."
        if line is self.listing.lines[0]:
            return "It is the function's entry."
        label = re.compile(re.escape(line.text.partition(":")[0]) + r"\b")
        users = [self.listing.cite(inst) for inst, text in self.listing.texts.items() if label.search(text)]
        return f"It is a label, which is named by {listed(users[:_MOST_CITED])}." if users else "It is a label."

    def reason(self, inst: MachineInst) -> list[str]:
        origin = self.origins[inst]
        root = origin.root
        if inst.flags & IS_ASSEMBLY:
            return ["It is inline assembly."]
        if inst.op.name == "s_cbranch_execz":
            return ["It skips code when no lane is on.", self.skip(inst)]
        if added := reason_for_adding(self._lane_cause(inst), self._need):
            return [added]
        if inst in self.causes:
            return [line for cause in self.causes[inst] for line in self._cause(inst, cause)] + self._count(inst)
        if inst.op.name == "s_delay_alu":
            return [
                "It is a hint that lets other waves use the ALU while this one waits for an operand.",
                *(self._delay(delayed, name) for delayed, name in self._delays(inst)),
            ]
        if inst.op.name == "s_clause":
            count = (inst.fields["simm16"] & 63) + 1
            first = self.listing.numbers[inst] + 1
            return [f"It keeps other waves from coming between the {count} accesses from assembly line {first} on."]
        if origin.made_by == "release":
            return [
                "It is part of giving the VGPRs back as the wave ends, so that another need not wait for its stores."
            ]
        if origin.role:
            return [self._move(inst, origin)]
        maker = origin
        while maker.made_by not in ("frame", "exec", "guards", "masks") and maker.replaces and maker.parent:
            maker = maker.parent
        if maker.made_by == "frame" or inst.op.name == "s_endpgm":
            return [self._frame(inst, root)]
        if maker.made_by == "exec":
            return [self._control(inst, maker)]
        if maker.made_by in ("guards", "masks"):
            return [self._guard(maker)]
        if root.made_by == "lanes":
            return ["It copies a value to or from one of the VGPRs that are kept for lanes that are off."]
        if root.made_by == "select":
            return [self._selected(root)]
        if root.made_by == "memory-model" and root.parent is not None:
            does = "writes back a cache before" if inst.op.effects & table.WRITEBACK else "invalidates a cache after"
            return [f"The memory model {does} {self._ordered(root.parent)}."]
        return [f"It comes from the {root.made_by} pass, which {_SUMMARIES[root.made_by]}."]

    def _changes(self, origin: Origin) -> list[str]:
        lines = self._changes(origin.parent) if origin.parent and origin.replaces else []
        if origin.made_by == "pair":
            lines.append("The pair pass made it half of a dual-issue instruction.")
        return lines + [f"The {name} pass turned {old} into {new}." for name, old, new in origin.changes]

    def cite(self, inst: Inst, registers: int = 0) -> str:
        """An instruction, with the value that it is for, or with those that it leaves in some registers."""
        origin = self.origins[inst]
        heir = next(iter(origin.heirs()), None)
        text = self.listing.cite(heir.inst) if heir else origin.name
        values = listed([self.watch.phrase(key) for key in self._keys_in(inst, registers)])
        of = f"the {origin.role} of" if origin.role in ("spill", "reload") else "for"
        return f"{text}, {of} {values}" if values else text

    def _selected(self, origin: Origin) -> str:
        run = self.watch.runs.get(origin.inst)
        node = run.node if run else None
        if node is not None and node.rule is not None:
            return f"The rule {cite(node.rule)} selected it, for the {printable(node.op)}."
        if node is not None:
            what = {"machine": "intrinsic", "lanes": "intrinsic", "ret": "return"}.get(node.op, printable(node.op))
            return f"Selection made it for the {what}, with no rule."
        by = f", by the rule {origin.inst.reason}" if origin.inst.reason != "select" else ""
        if writes_exec(origin.inst):
            return f"It tests a divergent branch's condition{by}, and turns off the lanes that fail."
        return f"Selection made it for the branch that ends its block{by}."

    def _cause(self, fix: MachineInst, cause: Cause) -> list[str]:
        names = _names(cause.registers & _REGISTERS)
        if cause.kind in _EXPORT_WAITS or cause.inst is None or cause.inst.op.name == "runs_on":
            user = f"{self.cite(cause.inst)}," if cause.inst in self.origins else "the code that follows the shader,"
            what = _EXPORT_WAITS.get(cause.kind, f"It is for the {cause.kind} hazard (docs/hazards.md).")
            return [what.format(user=user, names=names or "its registers")]
        if cause.kind == "order":
            return [self._order(self.origins.get(cause.inst))] if cause.inst.fields["counters"] else []
        if cause.kind == "loaded":
            if loads := [load for load in self.loads(fix) if load.writes & cause.registers]:
                assert isinstance(cause.inst, MachineInst)
                awaited = cause.registers & reduce(or_, [load.writes for load in loads])
                verb = "reads" if cause.inst.reads & awaited else "overwrites"
                cited = [f"  {self.cite(load, awaited)}" for load in loads[:_MOST_CITED]]
                more = [f"  and {len(loads) - _MOST_CITED} more"] if len(loads) > _MOST_CITED else []
                user = f"{self.listing.cite(cause.inst)} {verb}" if cause.inst in self.origins else "The next loop uses"
                return [f"{user} {_names(awaited)}, so it waits for:", *cited, *more]
            if cause.registers & ~_REGISTERS:
                return [f"Earlier scalar loads must read their memory before {self.cite(cause.inst)} may write it."]
            return []
        why = f": {_HAZARDS[cause.kind]}" if cause.kind in _HAZARDS else ""
        lines = [f"It is for the {cause.kind} hazard (docs/hazards.md){why}."]
        if cause.kind == "mask-write":
            return [*lines, f"  {self.cite(cause.inst)}, writes {names}."]
        if not names:
            return [*lines, f"  It protects {self.cite(cause.inst)}."]
        writers = self.listing.writers(fix, cause.registers & _REGISTERS)[:_MOST_CITED]
        lines.append(f"  {self.listing.cite(cause.inst)} needs {names}, written by:")
        return lines + [f"    {self.cite(writer)}" for writer in writers]

    def _count(self, wait: MachineInst) -> list[str]:
        text = self.listing.texts[wait]
        if self.loads(wait) and not text.endswith(" 0x0") and text.count("(0)") < max(text.count("("), 1):
            return ["A count above zero lets that many later accesses stay in flight."]
        return []

    def _order(self, order: Origin | None) -> str:
        if order is None:
            return "The feature +precise-memory asks for a wait after every access."
        if order.made_by == "frame":
            return "A function waits for all loads as it starts and before it leaves, so its caller need not."
        if order.made_by == "memory-model" and order.parent is not None:
            return f"The memory model orders other accesses against {self._ordered(order.parent)}."
        return f"The {order.made_by} pass asked for earlier accesses to be done."

    def _ordered(self, access: Origin) -> str:
        operand = access.inst.access
        if operand is None:
            return self.watch.names.phrase(access.keys[0]) if access.keys else "a fence"
        return f"the {'atomic' if operand.ordering else 'volatile'} access {self.cite(access.inst)}"

    def _delays(self, hint: MachineInst) -> list[tuple[MachineInst, str]]:
        """Each instruction that a hint names, with what it waits for."""
        bits = hint.fields["simm16"]
        first, skip, second = (bits >> shift & mask for shift, mask, _ in DELAY_FIELDS.values())
        after, names = self.listing.following(hint, skip + 1), DELAY_FIELDS["instid0"][2]
        return [(after[at], names[id]) for at, id in ((0, first), (skip, second)) if id and at < len(after)]

    def _delay(self, delayed: MachineInst, name: str) -> str:
        unit = table.SALU if name.startswith("SALU") else table.VALU
        is_trans = name.startswith("TRANS")
        for earlier in self.listing.preceding(delayed):
            if earlier.op.unit == unit and earlier.writes & delayed.reads & ~SCC_BIT:
                if is_trans == (earlier.op.effects & (table.TRANS | table.DOUBLE) == table.TRANS):
                    names = _names(earlier.writes & delayed.reads & ~SCC_BIT)
                    return f"  {self.listing.cite(delayed)} needs {names} from {self.listing.cite(earlier)}."
        return f"  {self.listing.cite(delayed)} waits for {name}."

    def _move(self, inst: MachineInst, origin: Origin) -> str:
        what = self.watch.held(origin.held)
        place = "scratch memory" if origin.held and origin.held[0].bank == VECTOR else "a lane of a VGPR"
        if origin.role in ("spill", "reload") and not inst.flags & (IS_SPILL | IS_RELOAD):
            return f"It makes the address for a {origin.role} of {what}."
        if origin.role == "spill":
            return f"It spills {what} to {place}, for want of registers; `dagisel pressure` shows where."
        if origin.role == "reload":
            return f"It reloads {what} from {place}, where it was spilled."
        if origin.role == "remake":
            return f"It makes {what} again, which is cheaper than spilling it."
        if origin.role in _MOVES:
            if not what and origin.role == "edge":
                return "It keeps the moves for a block's phis to the lanes that go to that block."
            return _MOVES[origin.role].format(what or "a constant")
        what = what if any(use.bank != CONSTANT for use in inst.uses) else ""
        if origin.root.made_by == "select":
            bank = "a VGPR" if inst.defs[0].bank == VECTOR else "an SGPR"
            return f"It copies {what or 'a constant'} to {bank}, where an instruction needs that operand."
        user = origin.root.parent
        needs = f"{self.cite(user.inst)}, needs it beside other operands or overwrites it" if user else ""
        return f"It copies {what or 'a constant'} to another register" + (f": {needs}." if needs else ".")

    def _guard(self, origin: Origin) -> str:
        if origin.made_by == "masks" and origin.parent is not None:
            does = "turns on only the lanes for" if "_and_" in origin.name else "turns the other lanes on again after"
            return f"It {does} an access whose branch was replaced by a mask: {self.cite(origin.parent.inst)}."
        if origin.inst.op.unit == table.VALU:
            return "It gives a phi its value for the lanes that skip a guarded access, whose branch is gone."
        return "It keeps a mask of lanes, for a guarded access whose branch is gone."

    def _frame(self, inst: MachineInst, root: Origin) -> str:
        if inst.flags & (IS_SPILL | IS_RELOAD):
            return f"It {'saves' if inst.flags & IS_SPILL else 'restores'} a register that the caller still needs."
        if root.name == "call" and inst.op.effects & (table.CALL | table.ENDS):
            return "It makes the call." if inst.op.effects & table.CALL else "It makes the tail call, as a jump."
        if root.name == "trap":
            return "It is part of a trap."
        if inst.op.effects & table.ENDS:
            return "It ends the wave." if inst.op.name == "s_endpgm" else "It returns to the caller."
        if root.name in ("return", "call"):
            return "It is part of the epilogue, which undoes the stack frame."
        return "It is part of the prologue, which sets up the stack frame."

    def _control(self, inst: MachineInst, origin: Origin) -> str:
        name = inst.op.name
        if name == "s_cbranch_execnz":
            return "It takes the branch while any lane is on."
        if inst.op.effects & table.BRANCH:
            return "It is a uniform branch: the whole wave goes one way." if name != "s_branch" else "It is a jump."
        if origin.is_head and writes_exec(inst):
            return f"It turns on the lanes that wait at {self.watch.names.block_named(origin.block)}."
        if writes_exec(inst):
            return "It turns off the lanes that go the other way at a divergent branch."
        return "It keeps a mask of lanes, to turn them on where the ways of a divergent branch meet."

    def skip(self, branch: Inst) -> str:
        """Why an s_cbranch_execz stayed or went."""
        if branch not in self.causes:
            is_off = not self.watch.job.subtarget.options.enables("skips")
            return "The skips pass, which might have removed the skip, " + ("is off." if is_off else "never saw it.")
        kind, inst, _, size = self.causes[branch][0]
        if kind == "cheap":
            return f"The skips pass removed the s_cbranch_execz: what it skipped counts as only {size} instructions."
        if inst is None:
            return "The skip stays, as its target is many blocks away."
        if kind == "long":
            return f"The skip stays, as the code up to {self.cite(inst)}, already counts as {size} instructions."
        reasons = [text for effect, text in _NEEDS_SKIP.items() if inst.op.effects & effect]
        reason = reasons[0] if reasons else "is a scalar load" if inst.op.unit == table.SMEM else "may not run idle"
        return f"The skip stays, as it passes over an instruction that {reason}: {self.cite(inst)}."


def _counts(wait: str, load: Inst) -> bool:
    if "s_wait_" in wait and load.op.effects & (table.SAMPLES | table.BVH):
        return ("bvhcnt" if load.op.effects & table.BVH else "samplecnt") in wait
    units = [load.op.unit, table.LDS] if load.op.format == "FLAT" else [load.op.unit]
    units += [table.SMEM] if load.op.effects & table.MESSAGE else []
    return any(counter in wait for unit in units for counter in _COUNTERS.get(unit, ()))


def _names(registers: int) -> str:
    codes = sorted(members(registers))
    names = ["SCC" if 1 << code == SCC_BIT else register_name(code) for code in codes]
    return listed(names) if len(names) <= 4 else f"{names[0]} and {len(names) - 1} more registers"
