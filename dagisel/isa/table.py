"""The instruction table, targets/instructions.txt. A row is parsed when it is first asked for."""

import re
from functools import cache
from sys import intern
from typing import Final

from dagisel.tables import read_table, row_error
from dagisel.target.chips import GENERATIONS, Chip

_TABLE: Final = "targets/instructions.txt"

# Effects, spelled in lower case in the table.
COMMUTES: Final = 1 << 0  # the first two sources may be swapped
SCC_IN: Final = 1 << 1
SCC_OUT: Final = 1 << 2
VCC_IN: Final = 1 << 3  # reads VCC without naming it
M0_IN: Final = 1 << 4
EXEC_IN: Final = 1 << 5  # a scalar instruction that reads EXEC without naming it
EXEC_OUT: Final = 1 << 6
TIED: Final = 1 << 7  # also reads its first result's registers
EARLY_CLOBBER: Final = 1 << 8  # results may not overlap sources
LOAD: Final = 1 << 9
STORE: Final = 1 << 10
ATOMIC: Final = 1 << 11
WAIT: Final = 1 << 12  # waits on a memory counter
BARRIER: Final = 1 << 13
BRANCH: Final = 1 << 14  # to a label
CONDITIONAL: Final = 1 << 15
CALL: Final = 1 << 16
ENDS: Final = 1 << 17  # control does not reach the next instruction: s_endpgm, s_setpc_b64
NEEDS_LANES: Final = 1 << 18  # unsafe when no lane is active
TRANS: Final = 1 << 19
WMMA: Final = 1 << 20
PERMLANE: Final = 1 << 21
MESSAGE: Final = 1 << 22  # a scalar instruction, not SMEM, that counts on lgkmcnt or kmcnt
INVALIDATE: Final = 1 << 23  # of a cache
WRITEBACK: Final = 1 << 24
ONE_SCALAR: Final = 1 << 25  # the constant bus carries one value, not two
MAD64: Final = 1 << 26  # subject to the 64-bit multiply-add overlap hazard
SLOW: Final = 1 << 27  # quarter rate: integer multiplies and the like
DOUBLE: Final = 1 << 28  # runs at the f64 rate
SHORT_ONLY: Final = 1 << 29  # a VOP1 or VOP2 instruction with no VOP3 form
SWAPS: Final = 1 << 30  # also writes its first source's register
TRANSPOSES: Final = 1 << 31  # a load of one matrix for the whole wave, so half as wide in wave64
RELATIVE: Final = 1 << 32  # M0 is added to the number of a VGPR
FLOAT_DOT: Final = 1 << 33  # of narrow floats; it does not read an inline constant factor as its 32 bits
REPEATS_SOURCE: Final = 1 << 34  # the first source is the same operand as the second or the third
MODE_IN: Final = 1 << 35  # MODE steers it, or it reads MODE; a row that names a float type need not say so
MODE_OUT: Final = 1 << 36
MUST_RETURN: Final = 1 << 37  # an atomic that works only in the form that returns the old value
WHOLE_QUAD: Final = 1 << 38  # takes derivatives from the other lanes of its quad, so they must hold their operands
SAMPLES: Final = 1 << 39  # goes the sampler's way: it counts on samplecnt, and is in order only with its like
BVH: Final = 1 << 40  # likewise for the ray unit and bvhcnt
WRITES_RAY: Final = 1 << 41  # also writes its third and fourth sources, the ray's origin and direction

EFFECTS: Final = {
    "commutes": COMMUTES, "scc_in": SCC_IN, "scc_out": SCC_OUT, "vcc_in": VCC_IN, "m0_in": M0_IN,
    "exec_in": EXEC_IN, "exec_out": EXEC_OUT, "tied": TIED, "early_clobber": EARLY_CLOBBER, "load": LOAD,
    "store": STORE, "atomic": ATOMIC, "wait": WAIT, "barrier": BARRIER, "branch": BRANCH, "conditional": CONDITIONAL,
    "call": CALL, "ends": ENDS, "needs_lanes": NEEDS_LANES, "trans": TRANS, "wmma": WMMA, "permlane": PERMLANE,
    "message": MESSAGE, "invalidate": INVALIDATE, "writeback": WRITEBACK, "one_scalar": ONE_SCALAR, "mad64": MAD64,
    "slow": SLOW, "double": DOUBLE, "short_only": SHORT_ONLY, "swaps": SWAPS, "transposes": TRANSPOSES,
    "relative": RELATIVE, "float_dot": FLOAT_DOT, "repeats_source": REPEATS_SOURCE, "mode_in": MODE_IN,
    "mode_out": MODE_OUT, "must_return": MUST_RETURN, "whole_quad": WHOLE_QUAD, "samples": SAMPLES, "bvh": BVH,
    "writes_ray": WRITES_RAY,
}  # fmt: skip
_FLOAT_TYPE: Final = re.compile(r"_b?f(16|32|64|p?8)")

# Units. PSEUDO instructions exist only between selection and the finishing passes.
SALU: Final = 0
VALU: Final = 1
SMEM: Final = 2
LDS: Final = 3
VMEM: Final = 4
CONTROL: Final = 5  # SOPP
PSEUDO: Final = 6
EXPORT: Final = 7
LDS_DIRECT: Final = 8  # lds_param_load and lds_direct_load, which count on expcnt

_UNITS: Final = {
    "SOP1": SALU, "SOP2": SALU, "SOPC": SALU, "SOPK": SALU, "SOPP": CONTROL, "SMEM": SMEM,
    "VOP1": VALU, "VOP2": VALU, "VOPC": VALU, "VOP3": VALU, "VOP3P": VALU, "VOPD": VALU, "DS": LDS,
    "FLAT": VMEM, "GLOBAL": VMEM, "SCRATCH": VMEM, "MUBUF": VMEM, "MTBUF": VMEM, "PSEUDO": PSEUDO,
    "VINTERP": VALU, "EXP": EXPORT, "LDSDIR": LDS_DIRECT, "MIMG": VMEM, "VIMAGE": VMEM, "VSAMPLE": VMEM,
}  # fmt: skip
IMAGE_FORMATS: Final = ("MIMG", "VIMAGE", "VSAMPLE")


class Slot:
    """What an instruction takes as one operand."""

    __slots__ = ("dwords", "is_mask", "kind", "takes_constant", "takes_sgpr", "takes_vgpr", "type")

    def __init__(self, text: str) -> None:
        self.kind, _, self.type = text.partition(".")
        self.is_mask = self.kind == "m"
        self.takes_vgpr = self.kind in "vx"
        self.takes_sgpr = self.kind in "skxm"
        self.takes_constant = self.kind in "kxl"
        # Zero where the wave size or the addressing mode decides.
        self.dwords = (int(self.type.lstrip("pbf")) + 31) // 32 if self.type[-1:].isdigit() else 0


@cache
def _slots(text: str) -> tuple[Slot, ...]:
    slots: list[Slot] = []
    for part in [] if text == "-" else text.split(","):
        name, _, count = part.partition("*")
        slots += [Slot(name)] * int(count or "1")
    return tuple(slots)


class Opcode:
    """A row of the table, as one chip has it."""

    __slots__ = ("effects", "format", "is_image", "mnemonic", "name", "number", "results", "sources", "unit")

    def __init__(self, name: str, format: str, results: str, sources: str, effects: int, encoding: str) -> None:
        number, _, mnemonic = encoding.partition(":")
        self.name = intern(name)
        self.mnemonic = mnemonic or name
        self.number = int(number, 16)
        self.format = intern(format)
        self.unit = _UNITS[format]
        self.is_image = format in IMAGE_FORMATS
        self.results = _slots(results)
        self.sources = _slots(sources)
        self.effects = effects

    def __repr__(self) -> str:
        return self.name


@cache
def _rows() -> dict[str, list[str]]:
    rows = read_table(_TABLE, 2)
    del rows["name"]  # the header
    return rows


class InstructionSet:
    """The instructions of one chip, by the name in the table's first column."""

    def __init__(self, chip: Chip) -> None:
        self.chip = chip
        self._parsed: dict[str, Opcode | None] = {}

    def get(self, name: str) -> Opcode | None:
        if name in self._parsed:
            return self._parsed[name]
        return self._parsed.setdefault(name, self._parse(name))

    def __getitem__(self, name: str) -> Opcode:
        opcode = self._parsed.get(name) or self.get(name)
        if opcode is None:
            raise KeyError(f"{self.chip.name} has no instruction {name}")
        return opcode

    def all(self) -> list[Opcode]:
        return [opcode for name in _rows() if (opcode := self.get(name)) is not None]

    def _parse(self, name: str) -> Opcode | None:
        row = _rows().get(name)
        if row is None:
            return None
        try:
            return self._read(name, row[1])
        except (KeyError, ValueError) as error:
            raise row_error(_TABLE, name, f"cannot be read: {error}") from None

    def _read(self, name: str, line: str) -> Opcode | None:
        format, results, sources, effect_words, *encodings = line.split()
        encoding = self._for_generation(encodings)
        if encoding == "-":
            return None
        effects = MODE_IN if _FLOAT_TYPE.search(name) else 0
        for word in effect_words.split(","):
            if word.startswith("needs="):
                if word[6:] not in self.chip.features:
                    return None
            elif word != "-":
                effects |= EFFECTS[word]
        if "/" in line:
            format, results, sources = (
                self._for_generation(text.split("/")) if "/" in text else text for text in (format, results, sources)
            )
        return Opcode(name, format, results, sources, effects, encoding)

    def _for_generation(self, values: list[str]) -> str:
        if len(values) != len(GENERATIONS):
            raise ValueError(f"it needs a value for each of {', '.join(GENERATIONS)}")
        return values[GENERATIONS.index(self.chip.generation_name)]


def is_instruction(name: str) -> bool:
    """Whether any chip has an instruction of this name."""
    return name in _rows()


@cache
def instruction_set(chip: Chip) -> InstructionSet:
    return InstructionSet(chip)
