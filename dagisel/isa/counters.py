"""The simm16 of the wait instructions, field by field. A field that is all ones does not wait."""

from typing import Final

# Each field's lowest bit and its largest value, in the order that assembly lists them.
WAITCNT: Final = {"vmcnt": (10, 63), "expcnt": (0, 7), "lgkmcnt": (4, 63)}
DEPCTR: Final = {
    "hold_cnt": (7, 1), "sa_sdst": (0, 1), "va_vdst": (12, 15), "va_sdst": (9, 7), "va_ssrc": (8, 1),
    "va_vcc": (1, 1), "vm_vsrc": (2, 7),
}  # fmt: skip
DEPCTR_NO_WAIT: Final = 0xFF9F  # bits 6:5 belong to no field


def pack_waitcnt(vmcnt: int = 63, lgkmcnt: int = 63, expcnt: int = 7) -> int:
    """For s_waitcnt."""
    return vmcnt << 10 | lgkmcnt << 4 | expcnt


def unpack_waitcnt(simm16: int) -> tuple[int, int, int]:
    """vmcnt, lgkmcnt and expcnt."""
    return simm16 >> 10 & 63, simm16 >> 4 & 63, simm16 & 7


def pack_combined(memory: int, dscnt: int) -> int:
    """For s_wait_loadcnt_dscnt and s_wait_storecnt_dscnt."""
    return memory << 8 | dscnt


def unpack_combined(simm16: int) -> tuple[int, int]:
    """loadcnt or storecnt, and dscnt."""
    return simm16 >> 8 & 63, simm16 & 63


def pack_depctr(**counts: int) -> int:
    """For s_waitcnt_depctr, as in pack_depctr(va_vdst=0)."""
    simm16 = DEPCTR_NO_WAIT
    for name, count in counts.items():
        shift, largest = DEPCTR[name]
        simm16 = simm16 & ~(largest << shift) | count << shift
    return simm16


def unpack_depctr(simm16: int) -> dict[str, int]:
    """Every field, by name."""
    return {name: simm16 >> shift & largest for name, (shift, largest) in DEPCTR.items()}
