"""Types of one bit or of none, wherever a size is divided by, counted or parsed."""

import pytest
from lane_results import LANES, kernel, results
from oracles import CHIPS

import dagisel
from dagisel.errors import CompileError


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(("value", "bounds"), [(0, "i1 0, i1 1"), (1, "i1 1, i1 0")])
def test_a_range_on_a_boolean(value, bounds, chip):
    body = f"""%p = getelementptr i32, ptr addrspace(1) %out, i32 %id
  store volatile i8 {value}, ptr addrspace(1) %p
  %bit = load volatile i1, ptr addrspace(1) %p, !range !{{{bounds}}}
  %result = zext i1 %bit to i32"""
    assert results(kernel(body), chip) == [value] * len(LANES)


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("step", ["i32", "{}"])
@pytest.mark.parametrize("content", ["[0 x i32]", "{}", "[4 x i32]", "[64 x i32]"])
def test_nothing_is_read_and_written_at_an_index(content, step, chip):
    body = f"""%a = alloca {content}, addrspace(5)
  %p = getelementptr {step}, ptr addrspace(5) %a, i32 %id
  %nothing = load {{}}, ptr addrspace(5) %p
  store {{}} %nothing, ptr addrspace(5) %p
  store {{}} %nothing, ptr addrspace(1) %out
  %result = add i32 %id, 1"""
    assert results(kernel(body), chip) == [lane + 1 for lane in LANES]


def test_an_index_of_empty_elements_moves_nothing():
    body = """%a = alloca i32, addrspace(5)
  %p = getelementptr {}, ptr addrspace(5) %a, i32 %id
  store i32 %id, ptr addrspace(5) %p
  %result = load i32, ptr addrspace(5) %a"""
    assert results(kernel(body), CHIPS[0]) == list(LANES)


@pytest.mark.parametrize("type", ["[1000000000 x {}]", "[9999 x [9999 x [0 x i8]]]", "{ i8, [1000000000 x {}] }"])
@pytest.mark.parametrize(
    "use",
    [
        "store T zeroinitializer, ptr addrspace(1) %out",
        "%v = load volatile T, ptr addrspace(1) %out",
        "%v = call T null()",
        "%c = trunc i32 %id to i1\nbr i1 %c, label %a, label %b\na:\nbr label %b\nb:\n"
        "%v = phi T [ poison, %entry ], [ zeroinitializer, %a ]",
    ],
    ids=["store", "load", "call", "phi"],
)
def test_a_value_of_very_many_empty_members_is_refused(type, use):
    with pytest.raises(CompileError, match="is too large"):
        dagisel.compile(kernel(use.replace("T", type) + "\n%result = add i32 0, 0"), CHIPS[0])
