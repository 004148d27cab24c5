"""What the compiler takes instructions to cost, from targets/costs.txt."""

from functools import cache
from typing import Final, NamedTuple

from dagisel.isa.table import DOUBLE, LDS, LDS_DIRECT, MAD64, SALU, SLOW, SMEM, TRANS, VALU, VMEM, WMMA, Opcode
from dagisel.tables import read_table, row_error
from dagisel.target.chips import Chip

_TABLE: Final = "targets/costs.txt"
_VECTOR_CLASSES: Final = ((DOUBLE, "double"), (TRANS, "trans"), (MAD64, "mad64"), (SLOW, "multiply"))


class Cost(NamedTuple):
    pipe: int
    latency: int


class Costs:
    """One generation's column."""

    def __init__(self, generation: str) -> None:
        rows = read_table(_TABLE, 2)
        generations = rows.pop("name")[1].split()
        if generation not in generations:
            raise row_error(_TABLE, "name", f"has no column {generation}")
        self.classes: dict[str, Cost] = {}
        self.delays: dict[str, int] = {}
        self._known: dict[Opcode, Cost] = {}
        for name, (_, cells) in rows.items():
            try:
                pipe, _, latency = dict(zip(generations, cells.split(), strict=True))[generation].partition(",")
                if latency:
                    self.classes[name] = Cost(int(pipe), int(latency))
                else:
                    self.delays[name] = int(pipe)
            except ValueError:
                raise row_error(_TABLE, name, f"needs cycles for each of {', '.join(generations)}") from None

    def of(self, op: Opcode) -> Cost:
        cost = self._known.get(op)
        return cost if cost is not None else self._known.setdefault(op, self.classes[cost_class(op)])


@cache
def costs_of(chip: Chip) -> Costs:
    return Costs(chip.generation_name)


@cache
def cost_class(op: Opcode) -> str:
    slots = op.results + op.sources
    if op.unit == VALU:
        if op.effects & WMMA:
            return "wmma16" if op.name.endswith("16") else "wmma" + op.name[-1]
        for effect, name in _VECTOR_CLASSES:
            if op.effects & effect:
                return name
        return "shift64" if any(slot.dwords == 2 for slot in slots) else "valu"
    if op.unit == SALU:
        if any("f" in slot.type for slot in slots):
            return "salu_float"
        return "salu_multiply" if op.name.startswith("s_mul") else "salu"
    if op.unit == LDS or op.unit == LDS_DIRECT:
        dwords = max([slot.dwords for slot in slots], default=1)
        return "lds128" if dwords > 2 else "lds64" if dwords == 2 else "lds"
    return "scalar_memory" if op.unit == SMEM else "vector_memory" if op.unit == VMEM else "control"
