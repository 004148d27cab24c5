"""Where an instruction came from."""

from collections.abc import Callable

from dagisel.ir.debug import SourcePoint

# By ordinal. Debug information is slow to read, and only the output needs it.
SourcePoints = Callable[[int], SourcePoint | None]


class Location:
    __slots__ = ("line", "ordinal", "source_points", "value")

    def __init__(self, value: str, ordinal: int, source_points: SourcePoints | None = None) -> None:
        self.value = value  # the IR's name for it, if it has one
        self.ordinal = ordinal  # among the input function's instructions as written, which finds its line
        self.line = 0  # of the IR, if the input is machine IR and names one
        self.source_points = source_points

    def source_point(self) -> SourcePoint | None:
        return None if self.source_points is None else self.source_points(self.ordinal)
