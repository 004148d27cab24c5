"""How values enter and leave a shader: attributes that come from LDS, and exports."""

from typing import Final

import numpy as np

from dagisel.isa.inst import M0, VGPR, Inst
from dagisel.sim.lanes import WORD, Lanes, sign_extend, whole_quads
from dagisel.sim.memory import Export
from dagisel.sim.pending import EXPORTS
from dagisel.sim.step import Act
from dagisel.sim.textures import parameters
from dagisel.sim.wave import Wave

_DIRECT_TYPES: Final = {0: (8, False), 1: (16, False), 4: (8, True), 5: (16, True)}  # by M0[18:16]; others are words


def compile_attribute_load(inst: Inst) -> Act:
    """It writes each quad that has a lane on."""
    target, attribute = inst.defs[0].code - VGPR, inst.fields.get("attribute", 0)

    def load(w: Wave, m0: int, flips: int) -> Lanes:
        if inst.op.name == "lds_param_load":
            return parameters(m0, attribute >> 2, attribute & 3, w.size)[None]
        width, signed = _DIRECT_TYPES.get(m0 >> 16 & 7, (32, False))
        address = m0 & 0xFFFF & -width // 8
        w.group.lds.check(address, width // 8, False)
        value, mark = (int(view[address, 0]) for view in w.group.lds.views(width // 8))
        value ^= mark & flips
        return np.full((1, w.size), (sign_extend(value, width) if signed else value) & WORD, np.uint32)

    def act(w: Wave) -> None:
        values = load(w, w.s[M0], 0)
        marks = values ^ load(w, w.s[M0] ^ w.s_marks[M0] * (w.s_marked >> M0 & 1), WORD)
        w.enable(whole_quads(w.exec))
        w.return_vectors((EXPORTS,), [target], values, marks if marks.any() else None)
        w.sync_exec()

    return act


def compile_export(inst: Inst) -> Act:
    """It reads its sources and EXEC only when it is granted, which is as late as the waits allow."""
    fields = inst.fields
    sources = {channel: use.code - VGPR for channel, use in enumerate(inst.uses) if use.code >= VGPR}

    def act(w: Wave) -> None:
        export = Export(fields.get("target", 0), bool(fields.get("done")), w.s[M0] if fields.get("row_en") else None)
        w.group.memory.exports.append(export)

        def grant() -> None:
            export.lanes, export.channels = w.exec, tuple(sources)
            export.values = [w.v[index] for index in sources.values()]
            export.marks = [w.marks_of(index) for index in sources.values()]

        if w.pending is None:
            grant()
        else:
            w.pending.issue((EXPORTS,), grant, kind=export.kind)

    return act
