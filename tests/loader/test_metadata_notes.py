"""A code object that was linked from several objects has a metadata note for each."""

import msgpack
import pytest
from llc_code import link

import dagisel
from dagisel.loader.code_object import CodeObject


def kernel(name, type, linkage=""):
    return dagisel.compile(f"define {linkage} amdgpu_kernel void @{name}({type} %x) {{ ret void }}", "gfx1100").object


def first_argument_sizes(*objects):
    return {name: kernel.arguments[0].size for name, kernel in CodeObject(link(*objects)).kernels.items()}


def test_every_kernel_has_its_own_arguments():
    assert first_argument_sizes(kernel("a", "i8"), kernel("b", "i32"), kernel("c", "i64")) == {"a": 1, "b": 4, "c": 8}


def test_the_first_of_two_weak_kernels_counts():
    assert first_argument_sizes(kernel("a", "i8", "weak"), kernel("a", "i64", "weak")) == {"a": 1}


def test_the_version_is_not_repeated():
    assert CodeObject(link(kernel("a", "i8"), kernel("b", "i8"))).metadata["amdhsa.version"] == [1, 2]


def test_a_damaged_later_note_is_refused():
    second = kernel("b", "i8")
    entries = msgpack.packb(CodeObject(second).metadata["amdhsa.kernels"])
    text = b"\xda" + (len(entries) - 3).to_bytes(2) + b"x" * (len(entries) - 3)
    with pytest.raises(dagisel.DagiselError, match="amdhsa.kernels is not a list"):
        CodeObject(link(kernel("a", "i8"), second.replace(entries, text)))
