"""The intrinsic table, intrinsics/*.txt."""

import re
from functools import cache, lru_cache
from typing import Final, NamedTuple

from dagisel.ir.model import Unsupported, Value
from dagisel.ir.types import F16, F32, F64, Type
from dagisel.tables import read_table, row_error, worked_out

TABLES: Final = ("intrinsics/llvm.txt", "intrinsics/amdgcn.txt")
_MANGLED_TYPE: Final = re.compile(r"(v\d+)?(i\d+|f\d+|bf16|p\d+)|s_.*|sl_.*|a\d+.*")
_LEFT_OUT: Final = (
    ("amdgcn.cs.chain", "chain calls"), ("amdgcn.init.whole.wave", "chain calls"),
    ("amdgcn.set.inactive.chain", "chain calls"), ("amdgcn.ds.gws.", "GWS"), ("amdgcn.ds.ordered.", "GDS"),
    ("amdgcn.ds.add.gs.", "GDS"), ("amdgcn.ds.sub.gs.", "GDS"),
)  # fmt: skip

_IN_LIBRARY: Final = "exp exp2 exp10 log log2 log10 sin cos pow powi tan asin acos atan atan2 sinh cosh tanh".split()


class Intrinsic(NamedTuple):
    """A row; intrinsics/llvm.txt explains the columns."""

    name: str
    level: str
    effect: str
    becomes: str


@cache
def rows() -> dict[str, str]:
    joined: dict[str, str] = worked_out("intrinsics", _join_tables)
    return joined


def _join_tables() -> dict[str, str]:
    joined: dict[str, str] = {}
    for table in TABLES:
        for name, row in read_table(table, 2).items():
            if name in joined:
                raise row_error(table, name, f"repeats one in {TABLES[0]}")
            joined[name] = " ".join(row)
    return joined


@lru_cache(maxsize=2048)
def find(mangled: str) -> Intrinsic | None:
    """The row of an intrinsic, whose name may end in types. A row's name may end in `*`, for any words."""
    table = rows()
    name = mangled
    while name not in table:
        stem, _, last = name.rpartition(".")
        if not _MANGLED_TYPE.fullmatch(last):
            break
        name = stem
    stem, key = name, name if name in table else name + ".*"
    while key not in table and stem:
        stem = stem.rpartition(".")[0]
        key = stem + ".*"
    return Intrinsic(name, *table[key].split(None, 3)[1:]) if key in table else None


def intrinsic_of(call: Value) -> Intrinsic:
    row = find(call.text)
    if row is None:
        for prefix, what in _LEFT_OUT:
            if call.text.startswith(prefix):
                raise Unsupported(f"llvm.{call.text} is not supported: dagisel has no {what}", call)
        advice = library_advice(call.text.partition(".")[0], call.args[0].type.scalar) if call.args else ""
        raise Unsupported(f"the intrinsic llvm.{call.text} is not supported{advice}", call)
    return row


def library_advice(function: str, type: Type) -> str:
    """The end of a refusal, for a function that only a math library has."""
    if function not in _IN_LIBRARY or type not in (F16, F32, F64):
        return ""
    routine = f"__ocml_{'pown' if function == 'powi' else function}_f{type.bits}"
    return f": call {routine} in its place, and link ROCm's library with --link ocml.bc"
