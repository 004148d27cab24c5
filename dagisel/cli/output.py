"""Writes an output whole, or leaves the file as it was."""

import os
import re
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Final, TextIO

from dagisel.errors import DagiselError

_MOST_LINKS: Final = 40  # that Linux follows in one path


def protect_inputs(inputs: Iterable[str], outputs: Iterable[str]) -> None:
    """Refuses an output that is one of the inputs, under whatever name. "-" is the standard stream."""
    read = {_identity(path, sys.stdin): "standard input" if path == "-" else path for path in inputs}
    for path in outputs:
        if (identity := _identity(path, sys.stdout)) and identity in read:
            raise DagiselError(f"the output would overwrite an input: {read[identity]}", "" if path == "-" else path)


def _identity(path: str, stream: TextIO) -> tuple[int, int] | None:
    """Only a regular file has one: a terminal or a socket may well be both read and written."""
    with suppress(OSError):
        status = os.stat(stream.fileno() if path == "-" else path)
        if stat.S_ISREG(status.st_mode) and status.st_ino:
            return status.st_dev, status.st_ino
    return None


def write_output(path: str, content: str | bytes) -> None:
    """Writes to standard output for "-"."""
    data = content.encode("utf-8", "surrogateescape") if isinstance(content, str) else content
    if path == "-":
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
        return
    try:
        if (opened := _open_file_behind(path)) is not None:
            with open(opened, "wb", closefd=False) if isinstance(opened, int) else open(opened, "ab") as file:
                file.write(data)
        elif os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe, which must not be replaced
            _write(path, data)
        else:
            _replace(os.path.realpath(path), data)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DagiselError(f"cannot be written: {error.strerror}", path) from None


def _open_file_behind(path: str) -> int | str | None:
    """The descriptor that a name such as /dev/stdout leads to, or its path if it is another process's.

    Whoever opened that file still holds it, and would not see one that replaced it.
    """
    for _ in range(_MOST_LINKS):
        folder, name = os.path.split(path)
        path = os.path.join(os.path.realpath(folder), name)
        if name.isdigit() and (match := re.fullmatch(r"(?:/dev|/proc/(\d+)(?:/task/\d+)?)/fd/(\d{1,9})", path)):
            return int(match[2]) if match[1] is None or match[1] == os.readlink("/proc/self") else path
        if not os.path.islink(path):
            break
        path = os.path.join(os.path.dirname(path), os.readlink(path))
    return None


def _write(path: str, data: bytes) -> None:
    with open(path, "wb") as file:
        file.write(data)


def _replace(target: str, data: bytes) -> None:
    draft = os.path.join(os.path.dirname(target), f".dagisel-{os.urandom(8).hex()}")
    try:
        _write(draft, data)
        if os.path.exists(target):
            os.chmod(draft, stat.S_IMODE(os.stat(target).st_mode))
        os.replace(draft, target)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)
