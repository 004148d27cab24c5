"""Where an instruction came from."""

from collections.abc import Callable

from dagisel.ir.debug import SourcePoint


class Location:
    __slots__ = ("line", "ordinal", "source_point", "value")

    def __init__(self, value: str, ordinal: int, source_point: Callable[[], SourcePoint | None] | None = None) -> None:
        self.value = value  # the IR's name for it, if it has one
        self.ordinal = ordinal  # among the input function's instructions as written, which finds its line
        self.line = 0  # of the IR, if the input is machine IR and names one
        self.source_point = source_point  # debug information is slow to read, and only the output needs it
