"""Writes an output whole, or leaves the file as it was."""

import os
import stat
import sys
from pathlib import Path

from dagisel.errors import DagiselError


def write_output(path: str, content: str | bytes) -> None:
    """Writes to standard output for "-"."""
    data = content.encode("utf-8", "surrogateescape") if isinstance(content, str) else content
    if path == "-":
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
        return
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe, which must not be replaced
            Path(path).write_bytes(data)
        else:
            _replace(Path(os.path.realpath(path)), data)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DagiselError(f"cannot be written: {error.strerror}", path) from None


def _replace(target: Path, data: bytes) -> None:
    draft = target.with_name(f".dagisel-{os.urandom(8).hex()}")
    try:
        draft.write_bytes(data)
        if target.exists():
            draft.chmod(stat.S_IMODE(target.stat().st_mode))
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
