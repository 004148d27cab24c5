"""The simm16 of the wait instructions, field by field, from targets/counters.txt."""

from typing import Final

from dagisel.tables import read_table

_ROWS: Final = read_table("targets/counters.txt", 3)
LARGEST: Final = {name: (1 << int(row[1])) - 1 for name, row in _ROWS.items()}  # as a count, it does not wait


def _read_fields() -> dict[str, dict[str, tuple[int, int]]]:
    fields: dict[str, dict[str, tuple[int, int]]] = {}
    for counter, row in _ROWS.items():
        for word in row[2].split():
            instruction, _, shift = word.partition("=")
            fields.setdefault(instruction, {})[counter] = (int(shift), LARGEST[counter])
    return fields


# For each wait instruction, each counter's lowest bit and largest value.
FIELDS: Final = _read_fields()
WAITCNT: Final = FIELDS["s_waitcnt"]
DEPCTR: Final = FIELDS["s_waitcnt_depctr"]
_COMBINED: Final = FIELDS["s_wait_loadcnt_dscnt"]  # s_wait_storecnt_dscnt is laid out alike


def _pack(fields: dict[str, tuple[int, int]], counts: dict[str, int]) -> int:
    return sum([counts.get(name, largest) << shift for name, (shift, largest) in fields.items()])


def _unpack(fields: dict[str, tuple[int, int]], simm16: int) -> dict[str, int]:
    return {name: simm16 >> shift & largest for name, (shift, largest) in fields.items()}


DEPCTR_NO_WAIT: Final = _pack(DEPCTR, {})


def pack_waitcnt(vmcnt: int = LARGEST["vmcnt"], lgkmcnt: int = LARGEST["lgkmcnt"]) -> int:
    """For s_waitcnt."""
    return _pack(WAITCNT, {"vmcnt": vmcnt, "lgkmcnt": lgkmcnt})


def unpack_waitcnt(simm16: int) -> tuple[int, int, int]:
    """vmcnt, lgkmcnt and expcnt."""
    counts = _unpack(WAITCNT, simm16)
    return counts["vmcnt"], counts["lgkmcnt"], counts["expcnt"]


def pack_combined(memory: int, dscnt: int) -> int:
    """For s_wait_loadcnt_dscnt and s_wait_storecnt_dscnt."""
    return _pack(_COMBINED, {"loadcnt": memory, "dscnt": dscnt})


def unpack_combined(simm16: int) -> tuple[int, int]:
    """loadcnt or storecnt, and dscnt."""
    counts = _unpack(_COMBINED, simm16)
    return counts["loadcnt"], counts["dscnt"]


def pack_depctr(**counts: int) -> int:
    """For s_waitcnt_depctr, as in pack_depctr(va_vdst=0)."""
    assert counts.keys() <= DEPCTR.keys()
    return _pack(DEPCTR, counts)


def unpack_depctr(simm16: int) -> dict[str, int]:
    """Every field, by name."""
    return _unpack(DEPCTR, simm16)
