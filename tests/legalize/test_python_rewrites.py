"""The rewrites that are written in Python keep the meanings of targets/operations.txt, poison and known bits too."""

import pytest
from dag_values import WIDTHS, Expressions

from dagisel.dag import graph
from dagisel.ir import types
from dagisel.ir.types import F16, F32, I1, I8, I16, I32, I64, integer
from dagisel.legalize import division, integers, parts
from dagisel.prove.forms import Form
from dagisel.rules.operations import OPERATIONS

# Those that IR has on integers of any width.
ARITHMETIC = """add sub mul udiv urem sdiv srem abs umin umax smin smax uadd.sat usub.sat sadd.sat ssub.sat ushl.sat
    sshl.sat uadd.overflow usub.overflow umul.overflow sadd.overflow ssub.overflow smul.overflow and or xor shl lshr
    ashr fshl fshr ctpop ctlz cttz bitreverse eq ne ult ule ugt uge slt sle sgt sge select""".split()


def grow(made, type, depth):
    random = made.random
    if not depth or random.random() < 0.15:
        return made.constant(type) if random.random() < 0.35 else made.variable(type)
    if random.random() < 0.2 and (other := random.choice(WIDTHS)) is not type:
        op = "trunc" if other.bits > type.bits else random.choice(("zext", "sext"))
        return made.make(op, type, grow(made, other, depth - 1), flags=0)
    op = random.choice([op for op in ARITHMETIC if type is I1 or OPERATIONS[op].types[0] != "b"])
    result, *letters = OPERATIONS[op].types
    operand = random.choice(WIDTHS) if result == "b" else type
    if operand.bits > 64 and op[1:] in ("div", "rem"):  # which becomes a loop before the DAG is built
        return grow(made, type, depth)
    operands = [grow(made, I1 if letter == "b" else operand, depth - 1) for letter in letters]
    if "sh" in op and random.random() < 0.8:
        operands[-1] = made.constant(operand, random.randrange(operand.bits))
    return made.make(op, type, *operands)


def check_expressions(seeds):
    compared = 0
    for seed in seeds:
        made = Expressions(seed)
        compared += made.check([grow(made, made.random.choice(WIDTHS), made.random.randint(1, 3))], 6)
    return compared


def check_divisions(seeds):
    compared = 0
    for seed in seeds:
        made = Expressions(seed)
        random, type = made.random, made.random.choice((I8, I16, I32, I32, I64, I64))
        divisor = made.constant(type, random.choice((None, random.randint(-50, 1000))))
        x = made.variable(type)
        near = made.make("add", type, made.make("mul", type, x, divisor, flags=0), made.constant(type, -1), flags=0)
        ops = ("udiv", "urem", "sdiv", "srem")
        compared += made.check([made.make(op, type, each, divisor, flags=0) for op in ops for each in (x, near)], 6)
    return compared


def check_layouts(seeds):
    """Pieces are joined into dwords and cut out again, and none spoils another."""
    compared = 0
    for seed in seeds:
        made = Expressions(seed)
        random, dag, pieces, end = made.random, made.dag, [], 0
        kinds = random.choice(([I8], [I16], [I8, I16, F16], [I1, integer(5), I8, integer(24), I32, integer(40), F32]))
        for _ in range(random.randint(1, 7)):
            pieces.append((end, made.variable(random.choice(kinds))))
            end += pieces[-1][1][1].type.bits + random.choice((0, 0, 0, 8))
        dwords = parts.concatenate(dag, [(at, node) for at, (node, _) in pieces], (end + 31) // 32)
        compared += made.check([(parts.from_bits(dag, form.type, dwords, at), form) for at, (_, form) in pieces], 6)
    return compared


@pytest.mark.parametrize("start", range(0, 600, 200))
def test_integers_of_any_width(start):
    assert check_expressions(range(start, start + 200)) > 500


def test_division_by_constants():
    assert check_divisions(range(120)) > 4000


def test_values_that_share_dwords():
    assert check_layouts(range(200)) > 3000


def test_vectors_are_split_or_packed():
    compared = 0
    for seed in range(200):
        made = Expressions(seed)
        random, dag, element = made.random, made.dag, made.random.choice((I8, I16, I16, I32, F16))
        op = random.choice(
            "fadd fsub fmul fneg fabs".split()
            if element is F16
            else "add sub mul and xor shl lshr smin umax abs".split()
        )
        type = types.vector(random.randint(2, 5), element)
        rows = [[made.variable(element) for _ in range(type.count)] for _ in OPERATIONS[op].types[1:]]
        if "sh" in op:
            rows[1] = [made.make("and", element, each, made.constant(element, 7)) for each in rows[1]]
        result = dag.node(op, type, tuple(parts.composite(dag, type, [node for node, _ in row]) for row in rows))
        forms = [Form(op, element, tuple(form for _, form in column)) for column in zip(*rows, strict=True)]
        compared += made.check(list(zip(parts.members(dag, result), forms, strict=True)), 6)
    assert compared > 3000


def test_a_freeze_keeps_bits_and_ends_poison():
    compared = 0
    for seed in range(200):
        made = Expressions(seed)
        node, form = grow(made, made.random.choice((I1, I8, I32, I64, integer(128))), 2)
        leaves = [made.dag.freeze(leaf) for leaf in parts.to_leaves(made.dag, node)]
        compared += made.check(
            [(parts.from_leaves(made.dag, form.type, leaves), Form("freeze", form.type, (form,)))], 6
        )
    assert compared == 1200


@pytest.mark.parametrize(
    ("owner", "name", "fault", "check"),
    [
        (integers, "PROMOTIONS", integers.PROMOTIONS | {"lshr": "az", "smax": "zz", "umin": "az"}, check_expressions),
        (division, "up_to", lambda bound: bound, check_divisions),
        (graph.Dag, "freeze", lambda dag, node: node, check_layouts),
    ],
)
def test_a_planted_fault_is_found(monkeypatch, owner, name, fault, check):
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises(AssertionError):
        check(range(600))
