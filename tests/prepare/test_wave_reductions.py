"""wave.reduce, and atomics on one address, under masks with and without gaps."""

import operator
from functools import reduce
from itertools import accumulate

import numpy as np
import pytest
from oracles import CHIPS

import dagisel
from dagisel.check.checker import check_code
from dagisel.sim.launch import Buffer, Case, Output
from dagisel.sim.run import run_case

pytestmark = pytest.mark.parametrize(("chip", "size"), [(chip, size) for chip in CHIPS for size in (32, 64)])

# A workgroup for each mask. The lanes that are off keep a value in a register across the operation.
KERNEL = """define amdgpu_kernel void @k(ptr addrspace(1) %data, ptr addrspace(1) %on, ptr addrspace(1) %cells) {{
entry:
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %group = call i32 @llvm.amdgcn.workgroup.id.x()
  %own = getelementptr [{size} x {type}], ptr addrspace(1) %data, i32 %group, i32 %lane
  %flag = getelementptr [{size} x i8], ptr addrspace(1) %on, i32 %group, i32 %lane
  %cell = getelementptr {type}, ptr addrspace(1) %cells, i32 %group
  %x = load {type}, ptr addrspace(1) %own
  %is_on = load i1, ptr addrspace(1) %flag
  br i1 %is_on, label %some, label %done
some:
  %new = {operation}
  br label %done
done:
  %result = phi {type} [ %x, %entry ], [ %new, %some ]
  store {type} %result, ptr addrspace(1) %own
  ret void
}}"""
MASKS = (-1, 1, 0x7FFF, 0x1FFFF, (1 << 49) - 1, -2, 1 << 31, 0xDB6DB6DB6DB6DB6D, 0x80010000_00000000, 0x1_00000100)
OPERATIONS = {
    "add": operator.add, "sub": operator.sub, "and": operator.and_, "or": operator.or_, "xor": operator.xor,
    "min": min, "max": max, "umin": min, "umax": max,
}  # fmt: skip


def launch(chip, size, type, operation, x):
    """The masks, each lane's result, each cell after starting as `x[0, 0]`, and the assembly."""
    ir = KERNEL.format(size=size, type=type, operation=operation)
    code = dagisel.compile(ir, chip, verify=True, mattr=f"+wavefrontsize{size}")
    assert [str(finding) for finding in check_code(code.hsaco)] == []
    on = np.array([[mask >> lane & 1 for lane in range(size)] for mask in MASKS], np.uint8)
    data = {"data": x.flatten(), "on": on.flatten(), "cells": np.full(len(MASKS), x[0, 0])}
    case = Case(
        "k", (len(MASKS), 1, 1), (size, 1, 1), list(map(Buffer, data)), data, {"data": Output(), "cells": Output()}
    )
    buffers = run_case(case, code.hsaco, withhold=True).buffers
    results = buffers["data"].reshape(x.shape)
    assert (results[on == 0] == x[on == 0]).all()
    return on == 1, results, buffers["cells"], code.asm


def integers(op, bits, size):
    words = np.random.default_rng(bits).integers(0, 2**bits, (5, len(MASKS), size), dtype=f"uint{bits}")
    words = {"and": np.bitwise_or, "or": np.bitwise_and}.get(op, np.bitwise_xor).reduce(words)
    return words.view(f"int{bits}") if op in ("min", "max") else words


@pytest.mark.parametrize(("op", "bits"), [*((op, 32) for op in OPERATIONS), ("add", 64), ("min", 64)])
def test_wave_reduce(op, bits, chip, size):
    x = integers(op, bits, size)
    on, results, _, _ = launch(
        chip, size, f"i{bits}", f"call i{bits} @llvm.amdgcn.wave.reduce.{op}(i{bits} %x, i32 0)", x
    )
    for mask, row, result in zip(on, x, results, strict=True):
        if mask.any():
            total = reduce(OPERATIONS[op], [0] * (op == "sub") + row[mask].tolist())
            assert {number % 2**bits for number in result[mask].tolist()} == {total % 2**bits}


@pytest.mark.parametrize(
    ("op", "expected"), [("add", lambda n: 77 * n), ("xor", lambda n: n % 2 * 77), ("min", lambda n: 77)]
)
def test_wave_reduce_of_a_uniform_value_only_counts(op, expected, chip, size):
    operation = f"call i32 @llvm.amdgcn.wave.reduce.{op}(i32 77, i32 0)"
    on, results, _, asm = launch(chip, size, "i32", operation, integers("add", 32, size))
    assert all((result[mask] == expected(mask.sum())).all() for mask, result in zip(on, results, strict=True))
    assert "readlane" not in asm


@pytest.mark.parametrize(("op", "bits"), [("add", 32), ("sub", 64), ("and", 32), ("max", 32), ("umin", 64)])
def test_an_atomic_of_divergent_integers_is_done_once(op, bits, chip, size):
    x = integers(op, bits, size)
    on, results, cells, asm = launch(
        chip, size, f"i{bits}", f"atomicrmw {op} ptr addrspace(1) %cell, i{bits} %x monotonic", x
    )
    for mask, row, result, cell in zip(on, x, results, cells, strict=True):
        expected = accumulate(row[mask].tolist(), OPERATIONS[op], initial=int(x[0, 0]))
        assert [n % 2**bits for n in [*result[mask].tolist(), int(cell)]] == [n % 2**bits for n in expected]
    assert "row_shr:8" in asm


@pytest.mark.parametrize(("type", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_floats_are_added_in_the_order_of_the_lanes(type, dtype, chip, size):
    random = np.random.default_rng(0)
    x = (random.normal(size=(len(MASKS), size)) * 10.0 ** random.integers(-5, 5, size)).astype(dtype)
    on, results, cells, asm = launch(chip, size, type, f"atomicrmw fadd ptr addrspace(1) %cell, {type} %x monotonic", x)
    for mask, row, result, cell in zip(on, x, results, cells, strict=True):
        assert [*result[mask], cell] == list(accumulate(row[mask], initial=x[0, 0]))
    assert "v_readlane" in asm
