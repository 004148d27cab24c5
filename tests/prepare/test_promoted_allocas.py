"""An alloca that moves to registers behaves as memory would."""

import pytest
from lane_kernel import count, run
from oracles import CHIPS

pytestmark = pytest.mark.parametrize("chip", CHIPS)


@pytest.mark.parametrize(("whole", "lossy"), [("i8", "i1"), ("i8", "<4 x i1>"), ("i32", "{ i8, i16 }")], ids=str)
def test_a_variable_keeps_its_bits_whatever_else_reads_it(whole, lossy, chip):
    bits = int(whole[1:])
    body = f"""
      %cell = alloca i32, addrspace(5)
      %wide = zext i32 %x to i64
      %narrow = trunc i64 %wide to {whole}
      store {whole} %narrow, ptr addrspace(5) %cell
      %back = load {whole}, ptr addrspace(5) %cell
      %unused = load {lossy}, ptr addrspace(5) %cell
      %grown = zext {whole} %back to i64
      %result = trunc i64 %grown to i32
    """
    assert run(chip, body, 0xFEDCBAFE) == [0xFEDCBAFE & (1 << bits) - 1] * 32


@pytest.mark.parametrize("index", ["%n", "%lane"])
@pytest.mark.parametrize("size", [7, 64, 126])
def test_an_array_of_bytes_is_indexed_in_registers(size, index, chip):
    body = f"""
      %array = alloca [{size} x i8], addrspace(5)
      call void @llvm.memset.p5.i32(ptr addrspace(5) %array, i8 17, i32 {size}, i1 false)
      %byte = trunc i32 %x to i8
      %at = urem i32 {index}, {size}
      %place = getelementptr i8, ptr addrspace(5) %array, i32 %at
      store i8 %byte, ptr addrspace(5) %place
      %odd = trunc i32 %lane to i1
      br i1 %odd, label %also, label %read
    also:
      %third = getelementptr i8, ptr addrspace(5) %array, i32 3
      store i16 8755, ptr addrspace(5) %third, align 1
      br label %read
    read:
      %from = call i32 @llvm.usub.sat(i32 %at, i32 3)
      %window = getelementptr i8, ptr addrspace(5) %array, i32 %from
      %result = load i32, ptr addrspace(5) %window, align 1
    """
    for n in (0, 5, size - 1):
        wanted = []
        for lane in range(32):
            array, at = bytearray([17] * size), (n if index == "%n" else lane) % size
            array[at] = lane
            if lane % 2:
                array[3:5] = (8755).to_bytes(2, "little")
            wanted.append(int.from_bytes(array[max(at - 3, 0) :][:4], "little"))
        assert run(chip, body, n=n) == wanted
    assert count(chip, body, "scratch_") == 0


def test_a_wide_access_at_any_byte_stays_in_memory_and_whole(chip):
    body = """
      %array = alloca [64 x i8], addrspace(5)
      call void @llvm.memset.p5.i32(ptr addrspace(5) %array, i8 17, i32 64, i1 false)
      %place = getelementptr i8, ptr addrspace(5) %array, i32 %lane
      %words = insertelement <4 x i32> splat (i32 1), i32 %x, i32 0
      store <4 x i32> %words, ptr addrspace(5) %place, align 1
      %window = getelementptr i8, ptr addrspace(5) %array, i32 %n
      %result = load i32, ptr addrspace(5) %window, align 1
    """
    arrays = [bytes([17] * lane + [lane, 0, 0, 0] + [1, 0, 0, 0] * 3 + [17] * 48) for lane in range(32)]
    assert run(chip, body, n=13) == [int.from_bytes(array[13:17], "little") for array in arrays]
    assert count(chip, body, "scratch_load") == count(chip, body, "scratch_load_b32") == 1
    assert count(chip, body, "scratch_store_b8") == 0
