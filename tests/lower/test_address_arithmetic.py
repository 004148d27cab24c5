"""An address keeps its value when its constants are split off, an index is added, or it is fitted to an instruction."""

import pytest
from dag_values import Expressions

from dagisel.ir.model import DIVERGENT, NSW, NUW, UNIFORM
from dagisel.ir.types import I32, I64, signed
from dagisel.lower.memory import addressing
from dagisel.lower.memory.addressing import add_index, fit_address, fit_buffer_offset, split_constant


def index(made, type, depth):
    """Made as indices are: of sums, small factors, masks and extensions."""
    random = made.random
    if not depth:
        return made.variable(type)
    if type is I64 and random.random() < 0.4:
        return made.make(random.choice(("zext", "sext")), I64, index(made, I32, depth))
    op, inner = random.choice("add add add add or xor mul shl and".split()), index(made, type, depth - 1)
    if op in ("add", "or") and random.getrandbits(1):
        return made.make(op, type, inner, index(made, type, depth - 1))
    number = random.randrange(8) if op == "shl" else random.choice((None, random.randint(-40, 300), 0xFFF0))
    return made.make(op, type, inner, made.constant(type, number))


def values(made, form, *nodes):
    """Of each node, in each sample where the form is not poison. Then no node may be."""
    for sample in made.samples(8):
        if not sample.value(form).is_poison:
            found = [sample.value(node) if node is not made.dag.none else None for node in nodes]
            assert not any(value.is_poison for value in found if value)
            yield sample.value(form).bits, *[value.bits if value else 0 for value in found]


def check_splits(no_wrap):
    splits = 0
    for seed in range(500):
        made = Expressions(seed)
        node, form = index(made, type := I32 if no_wrap else made.random.choice((I32, I64)), made.random.randint(1, 3))
        rest, term = split_constant(made.dag, node, no_wrap)
        splits += term != 0
        for whole, part in values(made, form, rest):
            whole, part = (signed(bits, type.bits) if no_wrap == NSW else bits for bits in (whole, part))
            assert whole == (part + term if no_wrap else part + term & type.mask), seed
    return splits


@pytest.mark.parametrize("no_wrap", [0, NUW, NSW])
def test_a_constant_is_split_off_exactly(no_wrap):
    assert check_splits(no_wrap) > 40


def test_a_sum_that_may_wrap_is_noticed(monkeypatch):
    monkeypatch.setattr(addressing, "_is_exact_product", lambda node, no_wrap: True)
    with pytest.raises(AssertionError):
        check_splits(NUW)


def test_an_index_is_added():
    compared = 0
    for seed in range(400):
        made = Expressions(seed)
        node, form = made.variable(I64, made.random.choice((UNIFORM, UNIFORM, DIVERGENT)))
        for _ in range(made.random.randint(1, 2)):
            term, stride = index(made, I64, made.random.randint(0, 2)), made.random.choice((1, 4, 12, 1 << 20))
            product = made.make("mul", I64, term, made.constant(I64, stride), flags=0)
            node, form = (
                add_index(made.dag, node, term[0], stride),
                made.make("add", I64, (node, form), product, flags=0)[1],
            )
        compared += made.check([(node, form)], 8)
    assert compared > 1500


@pytest.mark.parametrize("family", ["global", "flat", "s", "ds", "scratch", "buffer"])
def test_an_address_is_fitted_to_its_instruction(family):
    compared = 0
    for seed in range(150):
        made = Expressions(seed)
        random, type = made.random, I32 if family in ("ds", "scratch", "buffer") else I64
        base = index(made, type, random.randint(0, 2))
        if type is I64 and random.getrandbits(1):
            offset = made.make(random.choice(("zext", "sext")), I64, index(made, I32, random.randint(0, 1)))
            base = made.make("add", I64, made.variable(I64, UNIFORM), offset, flags=0)
        distance = random.choice((1, 1, -1)) * random.getrandbits(random.choice((4, 13, 25, 31)))
        if family == "buffer":
            node, offset = fit_buffer_offset(made.dag, family, 4, base[0], distance := abs(distance))
            nodes = (node,)
        else:
            nodes, offset = fit_address(made.dag, family, 4, base[0], distance)
        for whole, *operands in values(made, base[1], *nodes):
            assert sum(operands) + offset & type.mask == whole + distance & type.mask, seed
            compared += 1
    assert compared > 500
