"""ROCm's own loader and comgr take our code objects. They need no GPU for that."""

import os
import struct
import subprocess
import sys

import pytest
from oracles import CHIPS, CORPUS, ROOT, corpus_cases, missing, tool

import dagisel
from dagisel.loader.elf import Elf
from dagisel.sim.launch import load_case

SMALL = (ROOT / "examples/vector_add/kernel.ll").read_text()


@pytest.fixture
def failures(tmp_path):
    """From code objects by name to what the loader says of those that it does not take."""
    prefix = os.environ.get("DAGISEL_ROCM") or missing("DAGISEL_ROCM names no ROCm: see docs/toolchain.md")
    tool("llvm-nm-22")

    def load(images):
        assert images
        for name, image in images.items():
            (tmp_path / name).write_bytes(image)
        command = [sys.executable, ROOT / "tests/rocm_loader.py", prefix, *images]
        return subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()

    return load


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("group", sorted(folder.name for folder in CORPUS.glob("*/")))
def test_the_corpus_loads(group, chip, failures):
    folders = [case.values[0] for case in corpus_cases(f"{group}/*/") if case.values[1] == chip]
    images = {each.name: dagisel.compile(load_case(each).ir_path(chip).read_bytes(), chip).hsaco for each in folders}
    assert failures(images) == []


def test_each_version_loads(failures):
    assert failures({f"v{n}": dagisel.compile(SMALL, "gfx1151", code_object_version=n).hsaco for n in (4, 5, 6)}) == []


def test_damage_is_noticed(failures):
    good = dagisel.compile(SMALL, "gfx1100").hsaco
    (descriptor,) = [symbol.value for symbol in Elf(good).symbols if symbol.name.endswith(".kd")]
    damaged = {}
    for name, offset, value in [("abi", 8, 9), ("lds", descriptor, 4), ("entry", descriptor + 16, 4)]:
        damaged[name] = bytearray(good)
        struct.pack_into("<B", damaged[name], offset, value)
    damaged["symbol"] = good.replace(b"vector_add.kd\0", b"vector_sub.kd\0")
    assert [line.partition(":")[0] for line in failures({"good": good, **damaged})] == list(damaged)
