"""The same input gives the same bytes in any thread or process, and compiling keeps nothing."""

import gc
import hashlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from oracles import CORPUS

import dagisel

FILES = [
    CORPUS / "clang/call_fractions/gfx1100.ll",
    CORPUS / "clang/spill_sgprs/gfx1100.ll",
    CORPUS / "ir/irreducible/kernel.ll",
    CORPUS / "triton/softmax_ragged/gfx1100.ll",
]
DIGESTS = """
import dagisel, hashlib, pathlib, sys
for path in sys.argv[1:]:
    print(hashlib.sha256(dagisel.compile(pathlib.Path(path).read_bytes(), "gfx1100", max_vgprs=24).object).hexdigest())
"""


def digest(path):
    return hashlib.sha256(dagisel.compile(path.read_bytes(), "gfx1100", max_vgprs=24).object).hexdigest()


def test_threads_agree():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(digest, FILES * 3)) == list(map(digest, FILES)) * 3


def test_hash_seeds_agree():
    for seed in ("1", "2"):
        environment = os.environ | {"PYTHONHASHSEED": seed}
        done = subprocess.run(
            [sys.executable, "-P", "-c", DIGESTS, *FILES], env=environment, capture_output=True, text=True
        )
        assert done.stdout.split() == list(map(digest, FILES)), done.stderr


def test_compiling_keeps_nothing():
    def live_objects_after(numbers):
        for number in numbers:
            body = f"%y = mul i32 %x, {number % 50 + 3}\n ret i32 %y"
            variable = f"@v = addrspace(1) global {{ i32, [{number} x i8] }} zeroinitializer"  # a new type each time
            assert dagisel.compile(f"{variable}\ndefine i32 @f{number}(i32 %x) {{\n{body}\n}}", "gfx1200").object
        gc.collect()
        return len(gc.get_objects())

    warm = live_objects_after(range(100))
    assert live_objects_after(range(100, 2100)) < warm + 100
