"""The forms that a function takes on its way through the passes. Each has its verifier and its text."""

from typing import Final, NamedTuple

IR: Final = 0
ANALYZED: Final = 1  # IR whose values have their levels
DAG: Final = 2
SELECTED: Final = 3  # blocks of one label, with temps and branch pseudo-instructions
VIRTUAL: Final = 4  # blocks with a head, a body and a tail, real branches and EXEC masks
ALLOCATED: Final = 5  # each temp has its register
PHYSICAL: Final = 6  # one list of labels, with registers only


class Stage(NamedTuple):
    """A function's state after a pass."""

    form: int
    gone: frozenset[str]  # the pseudo-instructions that have been replaced
