"""Work and memory grow in step with the input. Work is counted in calls, so that a busy machine changes nothing."""

import cProfile
import tracemalloc

import pytest
import shapes

import dagisel


def calls_and_bytes(ir):
    profile = cProfile.Profile()
    tracemalloc.start()
    try:
        profile.runcall(dagisel.compile, ir, "gfx1100")
        return sum(entry.callcount for entry in profile.getstats()), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("shape", "size"),
    [
        (shapes.many_allocas, 700),
        (shapes.irreducible_cycles, 140),
        (shapes.masked_load, 210),
        (shapes.widemul, 1024),
        (shapes.inserts, 100),
    ],
)
def test_four_times_the_input_costs_at_most_five_times_as_much(shape, size):
    dagisel.compile(shape(size), "gfx1100")  # fills the caches
    for small, large in zip(calls_and_bytes(shape(size)), calls_and_bytes(shape(4 * size)), strict=True):
        assert large <= 5 * small


def test_a_string_is_held_only_a_few_times_over():
    dagisel.compile(shapes.long_string(1), "gfx1100")
    ir = shapes.long_string(500)
    assert calls_and_bytes(ir)[1] < 12 * len(ir)


def test_a_string_keeps_every_byte():
    data = bytes(range(256)) + rb"\\5C\x41\n\u0041\N{DASH}" + b"\\"
    written = "".join(f"\\{byte:02X}" for byte in data)
    result = dagisel.compile(f'@text = addrspace(4) constant [{len(data)} x i8] c"{written}"', "gfx1100")
    assert data in result.hsaco
