"""LLVM's tools as oracles, and the corpus, for tests."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
CORPUS = ROOT / "tests/corpus"
CHIPS = ["gfx1100", "gfx1200"]


def missing(reason):
    """Skips the test, or fails it under CI=true."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def tool(name):
    """The path of a program that the test needs."""
    return shutil.which(name) or missing(f"{name} is not installed")


def run_tool(name, *args, input=b""):
    """Standard output of a program that must succeed and print no diagnostic."""
    data = input.encode() if isinstance(input, str) else input
    done = subprocess.run([tool(name), *map(str, args)], input=data, capture_output=True)
    assert done.returncode == 0 and not done.stderr, done.stderr.decode(errors="replace")[:2000]
    return done.stdout


def corpus_cases(*patterns):
    """A pytest parameter (folder, chip) for each case that matches, such as "clang/*"."""
    return [
        pytest.param(folder, chip, id=f"{folder.parent.name}/{folder.name}-{chip}")
        for pattern in patterns
        for folder in sorted(CORPUS.glob(pattern))
        for chip in json.loads((folder / "case.json").read_text())["cpus"]
    ]


def on_one_chip(cases):
    """Each of these cases once, on its chips by turns."""
    by_folder = {}
    for case in cases:
        by_folder.setdefault(case.values[0], []).append(case)
    return [same[at % len(same)] for at, same in enumerate(by_folder.values())]
