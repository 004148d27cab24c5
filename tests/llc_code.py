"""Code objects from LLVM's tools: llc's code for a case or for IR, and hand-written assembly."""

import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from oracles import run_tool, tool

TRIPLE = "amdgcn-amd-amdhsa"


def triple_of(ir):
    named = re.search(r'target triple = "(.*)"', ir)
    return named[1] if named else TRIPLE


def link(*objects):
    """A code object from the bytes of relocatable objects."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{index}.o") for index in range(len(objects))]
        for path, data in zip(paths, objects, strict=True):
            path.write_bytes(data)
        return run_tool("ld.lld-22", "-shared", *paths, "-o", "-")


def llc_object(ir, chip, *flags, triple=TRIPLE):
    """llc's relocatable object, at -O2 unless the flags say otherwise."""
    # Not run_tool: llc warns about clang's OpenCL twins, which name LDS outside a kernel.
    command = [tool("llc-22"), f"-mtriple={triple}", f"-mcpu={chip}", "-filetype=obj", *flags, "-o", "-"]
    done = subprocess.run(command, input=ir.encode() if isinstance(ir, str) else ir, capture_output=True)
    assert done.returncode == 0, done.stderr.decode(errors="replace")[:2000]
    return done.stdout


def assemble(text, chip, *flags):
    """llvm-mc's relocatable object."""
    return run_tool("llvm-mc-22", f"-triple={TRIPLE}", f"-mcpu={chip}", "-filetype=obj", *flags, input=text)


def case_ir(folder, chip):
    """The IR of a case as llc should get it: tinygrad's raw_* cases go through opt first."""
    own = Path(folder, f"{chip}.ll")
    ir = (own if own.exists() else Path(folder, "kernel.ll")).read_bytes()
    if Path(folder).name.startswith("raw_"):
        return run_tool("opt-22", "-O2", "-S", f"-mtriple={TRIPLE}", f"-mcpu={chip}", input=ir)
    return ir


@cache
def llc_hsaco(folder, chip, *flags):
    """llc's linked code object for a case."""
    return link(llc_object(case_ir(folder, chip), chip, *flags))
