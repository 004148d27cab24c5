"""What a pass records, in a compilation that is watched, about a choice that the code does not show."""

from typing import NamedTuple

from dagisel.isa.inst import Inst


class Cause(NamedTuple):
    """Why an instruction was added, kept or removed.

    | kind                        | inst                               | registers                    |
    | loaded                      | touches what is not yet loaded     | those; bit 255 is for memory |
    | order                       | the `order` that a wait stands for |                              |
    | a hazard of docs/hazards.md | would suffer from it               | those that it is about       |
    | cheap, long, far, needed    | of a skip: the first that needs it |                              |
    """

    kind: str
    inst: Inst | None = None
    registers: int = 0
    size: int = 0  # of a skip's region, as far as it was counted


Causes = dict[Inst, list[Cause]]
