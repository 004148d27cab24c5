"""Vectors that are indexed at run time."""

import pytest
from lane_kernel import LANE, count, run
from oracles import CHIPS

pytestmark = pytest.mark.parametrize("chip", CHIPS)


@pytest.mark.parametrize("index", [0, 3, 6, 7, 40, 2**32 - 1])
@pytest.mark.parametrize("element", ["i32", "i64"])
def test_a_uniform_index_picks_a_register_and_never_another_value_s(element, index, chip):
    vector = f"<7 x {element}>"
    body = f"""
      %wide = {"zext" if element == "i64" else "bitcast"} i32 %x to {element}
      %one = insertelement {vector} poison, {element} %wide, i32 0
      %all = shufflevector {vector} %one, {vector} poison, <7 x i32> zeroinitializer
      %row = add {vector} %all, <{", ".join(f"{element} {100 * k}" for k in range(7))}>
      %changed = insertelement {vector} %row, {element} 5, i32 %n
      %was = extractelement {vector} %row, i32 %n
      %total = call {element} @llvm.vector.reduce.add({vector} %changed)
      %both = add {element} %total, %was
      %narrow = {"trunc" if element == "i64" else "bitcast"} {element} %both to i32
      %inside = icmp ult i32 %n, 7
      %result = select i1 %inside, i32 %narrow, i32 %x
    """
    assert run(chip, body, n=index) == (7 * LANE + 2105 if index < 7 else LANE).tolist()
    assert count(chip, body, "v_movreld") and count(chip, body, "v_movrels")
