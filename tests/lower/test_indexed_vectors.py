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


@pytest.mark.parametrize("index", ["%n", "%lane"])
@pytest.mark.parametrize(("width", "length"), [(4, 40), (8, 3), (8, 47), (16, 9)])
def test_narrow_elements_are_reached_through_their_dwords(width, length, index, chip):
    element, vector = f"i{width}", f"<{length} x i{width}>"
    body = f"""
      %narrow = trunc i32 %x to {element}
      %one = insertelement {vector} poison, {element} %narrow, i32 0
      %all = shufflevector {vector} %one, {vector} poison, <{length} x i32> zeroinitializer
      %row = add {vector} %all, <{", ".join(f"{element} {k % 8}" for k in range(length))}>
      %at = urem i32 {index}, {length}
      %changed = insertelement {vector} %row, {element} 5, i32 %at
      %was = extractelement {vector} %row, i32 %at
      %total = call {element} @llvm.vector.reduce.add({vector} %changed)
      %both = add {element} %total, %was
      %result = zext {element} %both to i32
    """
    wanted = (length * LANE + sum(k % 8 for k in range(length)) + 5) % (1 << width)
    for n in (0, length // 2, length - 1):
        assert run(chip, body, n=n) == wanted.tolist()
    assert count(chip, body, "v_cndmask") <= 3 * ((width * length + 31) // 32)  # two reads and a write
