"""Puts dagisel in place of LLVM's code generator in Python GPU stacks. Each module needs its stack installed."""

import hashlib
from functools import cache
from pathlib import Path

from dagisel.tables import ROOT


@cache
def fingerprint() -> str:
    """A digest of this compiler's code and tables, so that a stack's cache never serves another build's output."""
    package = Path(__file__).parents[1]
    digest = hashlib.sha256()
    for path in sorted([*package.rglob("*.py"), *Path(ROOT).glob("targets/*.*"), *Path(ROOT).glob("intrinsics/*.*")]):
        digest.update(path.read_bytes())
    return f"dagisel_{digest.hexdigest()[:16]}"
