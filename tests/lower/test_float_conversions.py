"""The intrinsics that convert between float types."""

import numpy as np
import pytest
from lane_kernel import LANE, run
from oracles import CHIPS

pytestmark = pytest.mark.parametrize("chip", CHIPS)


@pytest.mark.parametrize("mode", ["upward", "downward", "towardzero"])
@pytest.mark.parametrize("wide", ["float", "double"])
def test_narrowing_in_a_given_direction(chip, mode, wide):
    x = np.array([1.0, 1.0001, 1.0009, 1e-9, 65505.0, 1e9, np.inf, 0.0], np.float32)
    x = np.concatenate([x, -x] * 2)
    body = f"""
      %single = bitcast i32 %x to float
      %wide = {"fpext" if wide == "double" else "bitcast"} float %single to {wide}
      %narrow = call half @llvm.fptrunc.round({wide} %wide, metadata !"round.{mode}")
      %back = fpext half %narrow to float
      %result = bitcast float %back to i32
    """
    halves = np.arange(0x7C01, dtype=np.uint16).view(np.float16).astype(np.float32)
    away = {"upward": x > 0, "downward": x < 0, "towardzero": False}[mode]
    size = np.where(away, halves[np.searchsorted(halves, abs(x))], halves[np.searchsorted(halves, abs(x), "right") - 1])
    assert run(chip, body, x.view(np.uint32)) == np.copysign(size, x).view(np.uint32).tolist()


def test_halves_held_as_integers(chip):
    body = """
      %bits = trunc i32 %x to i16
      %wide = call float @llvm.convert.from.fp16.f32(i16 %bits)
      %twice = fadd float %wide, %wide
      %narrow = call i16 @llvm.convert.to.fp16.f32(float %twice)
      %result = zext i16 %narrow to i32
    """
    assert run(chip, body, 0x3C00 + LANE) == (0x4000 + LANE).tolist()
