"""A short seeded run of tools/fuzz, and proof that it notices and shrinks a fault."""

import pytest
from fuzz.generate import generate
from fuzz.trial import attempt, compile_with_dagisel, count_instructions, options_for, shrink

SEEDS = range(84)


@pytest.mark.parametrize("seed", SEEDS)
def test_kernel_gives_the_hosts_results(seed):
    failure = attempt(generate(seed), options_for(seed))
    assert failure is None, f"{failure.detail}\nShrink it with: python tools/fuzz {seed} --shrink FOLDER"


def test_kernels_are_large_varied_and_repeatable():
    texts = [generate(seed).device_ir() for seed in SEEDS]
    assert sum(map(count_instructions, texts)) / len(texts) >= 150
    for word in ("phi", "switch", "alloca", "@callee", "atomicrmw", "s.barrier", "ballot", "shufflevector", "double"):
        assert any(word in text for text in texts), word
    assert generate(3).device_ir() == texts[3]


def test_a_miscompile_is_found_and_shrunk():
    def faulty(ir, options):
        return compile_with_dagisel(ir.replace("= xor ", "= or "), options)

    def fails(program):
        failure = attempt(program, {"mcpu": "gfx1100"}, faulty)
        return failure is not None and failure.kind == "wrong code"

    program = next(filter(fails, map(generate, SEEDS)))
    small = shrink(program, fails).device_ir()
    assert "= xor " in small
    assert count_instructions(small) < count_instructions(program.device_ir()) / 2
