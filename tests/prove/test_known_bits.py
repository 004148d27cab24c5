"""Known bits, signed widths and the guards on floats are proved, and faults planted in them are refuted."""

import pytest

from dagisel.dag.bits import TRANSFERS
from dagisel.ir.types import I32
from dagisel.prove.known import guard_claims, signed_width_claims, transfer_claims
from dagisel.prove.solver import solve
from dagisel.prove.sources import on_symbols


def unproved(claims):
    answers = [(name, solve(is_false, 3)) for name, is_false in claims]
    assert answers
    return [name for name, answer in answers if not answer.is_impossible]


def is_refuted(claims):
    return any(solve(is_false, 0.3).model is not None for _, is_false in claims)


@pytest.mark.parametrize("op", TRANSFERS)
def test_known_bits_hold(op):
    assert unproved(transfer_claims(op)) == []


def test_signed_widths_hold():
    assert unproved(signed_width_claims()) == []


def test_guards_on_floats_hold():
    assert unproved(guard_claims()) == []


@pytest.mark.parametrize(
    ("op", "transfer"),
    [
        ("add", lambda node, a, b: a | b),
        ("lshr", lambda node, a, b: a >> min(b, 32)),
        ("ctpop", lambda node, a, b: a.bit_count()),
        ("smax", lambda node, a, b: a & b),
        ("add", lambda node, a, b: node.type.mask >> (node.flags != 0)),
    ],
)
def test_wrong_known_bits_are_refuted(monkeypatch, op, transfer):
    monkeypatch.setitem(on_symbols("dagisel.dag.bits").TRANSFERS, op, transfer)
    assert is_refuted(transfer_claims(op, (I32,)))


def test_a_wrong_signed_width_is_refuted(monkeypatch):
    def forgets_the_carry(node, depth=0):
        if node.op != "add":
            return node.type.bits
        return max(code.signed_width(arg) for arg in node.args)

    code = on_symbols("dagisel.dag.bits")
    monkeypatch.setattr(code, "signed_width", forgets_the_carry)
    assert is_refuted(signed_width_claims((I32,)))


def test_the_sign_of_another_value_is_refuted(monkeypatch):
    def takes_any_shift(node):
        return node.op == "pair" and all(arg.op == "ashr" for arg in node.args) and node.args[1].args[1].bits == 31

    monkeypatch.setattr(on_symbols("dagisel.dag.bits"), "is_sign_extension", takes_any_shift)
    assert is_refuted(signed_width_claims((I32,)))


@pytest.mark.parametrize(("guard", "op"), [("quiet", "fneg"), ("normal", "fadd")])
def test_a_wrong_guard_is_refuted(monkeypatch, guard, op):
    monkeypatch.setitem(on_symbols("dagisel.dag.match")._ON_NODES, guard, lambda node, n: node.op == op)
    assert is_refuted(guard_claims())
