"""Standard streams on which every write either arrives whole or raises."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import TextIOWrapper
from typing import Final, TextIO

# How the null device stands in for a closed stream. It is opened the wrong way round for input and output, so that
# using them fails. Messages are dropped, as whoever closed standard error asked.
_STAND_INS: Final = {"stdin": (os.O_WRONLY, "r"), "stdout": (os.O_RDONLY, "w"), "stderr": (os.O_WRONLY, "w")}


def _substitute(name: str) -> TextIOWrapper | None:
    stream = getattr(sys, name)
    access, mode = _STAND_INS[name]
    if stream is None:  # this takes the stream's number, which the next file or pipe to be opened would get
        return TextIOWrapper(open(os.open(os.devnull, access), mode + "b"), errors="backslashreplace")
    if name == "stdin" or stream is not getattr(sys, f"__{name}__"):
        return None
    # Under PYTHONUNBUFFERED, Python's own streams take a short write for a whole one. A buffer writes the rest.
    stream.flush()
    buffer = open(stream.fileno(), "wb", closefd=False)  # noqa: SIM115
    return TextIOWrapper(buffer, stream.encoding, stream.errors, None, stream.line_buffering or stream.write_through)


@contextmanager
def dependable_streams() -> Iterator[None]:
    """The caller flushes. What cannot be written by the end is dropped, or Python would complain as it exits."""
    originals: dict[str, TextIO | None] = {}
    for name in _STAND_INS:
        if substitute := _substitute(name):
            originals[name] = getattr(sys, name)
            setattr(sys, name, substitute)
    try:
        yield
    finally:
        for name, original in originals.items():
            with suppress(OSError):
                getattr(sys, name).close()
            setattr(sys, name, original)
