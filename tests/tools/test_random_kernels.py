"""A short seeded run of tools/fuzz, and proof that it notices and shrinks a fault."""

import re

import pytest
from fuzz.generate import generate
from fuzz.kinds import program_for
from fuzz.trial import attempt, compile_with_dagisel, count_instructions, options_for, shrink

SEEDS = range(84)
COUNTS = {"poison": 60, "csmith": 9, "loops": 9, "pixel": 42, "compute": 14}


@pytest.mark.parametrize("seed", SEEDS)
def test_kernel_gives_the_hosts_results(seed):
    failure = attempt(generate(seed), options_for(seed))
    assert failure is None, f"{failure.detail}\nShrink it with: python tools/fuzz {seed} --shrink FOLDER"


@pytest.mark.parametrize(
    ("kind", "seed"),
    [(kind, seed) for kind, count in COUNTS.items() for seed in range(count)],
)
def test_program_gives_the_defined_results(kind, seed):
    failure = attempt(program_for(kind, seed), options_for(seed, kind))
    assert failure is None, f"{failure.detail}\nSave it with: python tools/fuzz {seed} --kind {kind} --shrink FOLDER"


def wrong_seeds(kind, seeds, rewrite):
    def rewriting(ir, options):
        return compile_with_dagisel(rewrite(ir), options)

    for seed in seeds:
        failure = attempt(program_for(kind, seed), options_for(seed), rewriting)
        if failure and failure.kind == "wrong code":
            yield seed


@pytest.mark.parametrize("kind", ["poison", "csmith", "loops"])
def test_each_kind_notices_a_miscompile(kind):
    assert any(wrong_seeds(kind, range(1, 20), lambda ir: ir.replace("= xor ", "= or ")))


def test_poison_may_become_any_value():
    def with_other_poison(ir):
        return re.sub(r"(<\d+ x (i\d+)>) poison", r"\1 splat (\2 1)", ir.replace("or disjoint", "xor"))

    assert not list(wrong_seeds("poison", range(12), with_other_poison))


def test_a_third_of_the_seeds_are_in_wave64():
    assert sum("mattr" in options_for(seed) for seed in SEEDS) == len(SEEDS) / 3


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
