"""The table of the DAG's operations, targets/operations.txt, which explains its columns."""

from typing import Final, NamedTuple

from dagisel.tables import read_table, row_error

TABLE: Final = "targets/operations.txt"
PACKED: Final = "packed."
_TRAITS: Final = (
    "commutes mirror with free shifts bits classifies folds truncates flushes compound holds narrow close rough".split()
)


class Operation(NamedTuple):
    name: str
    types: str
    traits: tuple[str, ...]
    widen: str
    known: str
    meaning: str


def _read() -> dict[str, Operation]:
    table = {}
    for name, row in read_table(TABLE, 6).items():
        types, traits, widen, known, meaning = ["" if column == "-" else column for column in row[1:]]
        table[name] = Operation(name, types, tuple(traits.split(",")), widen, known, meaning)
        for trait in table[name].traits:
            if trait and trait.partition("=")[0] not in _TRAITS:
                raise row_error(TABLE, name, f"has the trait {trait}, which is none of {', '.join(_TRAITS)}")
        if widen and (len(widen) != len(types) - 1 or widen.strip("zsa.")):
            raise row_error(TABLE, name, f"widens by {widen}, but needs z, s, a or . for each operand of {types}")
    return table


OPERATIONS: Final = _read()


def having(trait: str) -> frozenset[str]:
    return frozenset([name for name, operation in OPERATIONS.items() if trait in operation.traits])


FREE: Final = having("free")
COMMUTATIVE: Final = having("commutes").union([PACKED + name for name in having("commutes")])
BOOLEAN_RESULT: Final = frozenset([name for name, row in OPERATIONS.items() if row.types.startswith("b")])
# What each operation becomes when its first two operands are swapped.
SWAPPED: Final = {op: op for op in COMMUTATIVE} | {
    name: trait[7:] for name, row in OPERATIONS.items() for trait in row.traits if trait.startswith("mirror=")
}
TWINS: Final = {
    name: trait[5:] for name, row in OPERATIONS.items() for trait in row.traits if trait.startswith("with=")
}
COMPARISONS: Final = BOOLEAN_RESULT.intersection(SWAPPED).difference(TWINS)
