"""fptosi.sat and fptoui.sat of a float, against Python's."""

import math

import numpy as np
import pytest
from lane_kernel import count, run
from oracles import CHIPS


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("width", [1, 8, 31, 33, 64, 127])
@pytest.mark.parametrize("sign", "su")
def test_a_float_saturates_with_no_comparison_of_doubles(sign, width, chip):
    least, most = (-(1 << width - 1), (1 << width - 1) - 1) if sign == "s" else (0, (1 << width) - 1)
    edges = np.array([least, most, least - 1, most + 1, 0.0, 1.0, -1.0], np.float32)
    near = [np.nextafter(edges, np.float32(way)) for way in (math.inf, -math.inf)]
    floats = np.resize(np.concatenate([edges, *near, np.float32([math.inf, -math.inf, math.nan, -0.0])]), 32)
    wanted = [0 if math.isnan(x) else int(min(max(x, least), most)) % (1 << width) for x in floats.tolist()]
    for shift in {0, max(width - 32, 0)}:
        body = f"""
          %float = bitcast i32 %x to float
          %whole = call i{width} @llvm.fpto{sign}i.sat(float %float)
          %wide = zext i{width} %whole to i128
          %part = lshr i128 %wide, {shift}
          %result = trunc i128 %part to i32
        """
        assert run(chip, body, floats.view(np.uint32)) == [each >> shift & 0xFFFFFFFF for each in wanted]
        assert count(chip, body, "v_cvt_f64") == 0
