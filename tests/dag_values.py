"""Random expressions, made both by a legalizing DAG and plainly, so that the two can be held to the same meanings."""

from functools import cache
from random import Random

from dagisel.dag.bits import signed_width
from dagisel.ir.model import DIVERGENT, UNIFORM
from dagisel.ir.types import I1, I32, INTEGER, integer, signed
from dagisel.legalize import parts
from dagisel.legalize.legalizer import legalize
from dagisel.prove.forms import Form
from dagisel.verify.instances import value_for
from dagisel.verify.meaning import PROMISES_OF, Arithmetic, Evaluator, Value, whole_value
from dagisel.verify.sampling import Sampler, empty_dag


@cache
def settings():
    return [each for each in Sampler(()).settings if each[0].name == "plain"]


class Expressions:
    """Each expression is a pair: the node that the compiler makes, and the plain form."""

    def __init__(self, seed):
        self.random = Random(seed)
        self.dag = empty_dag(self.random.choice(settings()))
        self.dag.legalizer, self.dag.combining = legalize, self.random.random() < 0.85
        self.variables = []  # each one's form, its dwords, and the bits that they may have

    def constant(self, type, bits=None):
        bits = value_for(self.random, type, []) if bits is None else bits & type.mask
        return self.dag.constant(type, bits), Form("const", type, bits=bits)

    def variable(self, type, level=None):
        random, level = self.random, self.random.choice((UNIFORM, DIVERGENT)) if level is None else level
        dwords = [self.dag.unique("unknown", I1 if type is I1 else I32, (), level) for _ in range(type.dwords)]
        maybe = random.choice(
            (-1, -1, (1 << random.randint(1, type.bits)) - 1, -1 << random.randrange(min(type.bits, 5)))
        )
        for at, dword in enumerate(dwords):
            dword.maybe &= maybe >> 32 * at if type.kind == INTEGER else -1
            dword.poison = type.kind == INTEGER
        self.variables.append((Form("unknown", type), dwords, maybe if type.kind == INTEGER else -1))
        return dwords[0] if type is I1 else parts.from_bits(self.dag, type, dwords), self.variables[-1][0]

    def make(self, op, type, *operands, flags=None):
        if flags is None:
            flags = PROMISES_OF.get(op, 0) & self.random.choice((0, 0, 1, 2, 2, 15))
        nodes, forms = zip(*operands, strict=True)
        return self.dag.node(op, type, nodes, flags), Form(op, type, forms, flags)

    def samples(self, count):
        """Evaluators, with values for both the forms and the nodes."""
        for _ in range(count):
            values, known = {}, []
            for form, dwords, maybe in self.variables:
                is_poison = int(form.type.kind == INTEGER and self.random.random() < 0.03)
                bits = value_for(self.random, form.type, known) if self.random.random() < 0.85 else form.type.mask
                bits = (bits | self.random.getrandbits(32) << form.type.bits) & (-1 if is_poison else maybe)
                known.append((form.type, bits & form.type.mask))
                values[form] = whole_value(bits, form.type, is_poison)
                values |= {
                    dword: whole_value(bits >> 32 * at, dword.type, is_poison) for at, dword in enumerate(dwords)
                }
            yield Evaluator(values, Arithmetic())

    def held(self, node):
        """A function that gives a node's value in a sample, from the dwords that hold it."""
        dwords = [node] if node.type is I1 else parts.to_dwords(self.dag, node)

        def value(sample):
            values = [sample.value(dword) for dword in dwords]
            bits = sum(each.bits << 32 * at for at, each in enumerate(values)) & node.type.mask
            return Value(bits, tuple(each.is_poison for each in values))

        return value

    def check(self, pairs, count=12):
        """Gives how many values it compared. What the DAG claims to know of its nodes must hold too."""
        compared, checks = 0, [(form, self.held(node)) for node, form in pairs]
        for sample in self.samples(count):
            for form, value in checks:
                got = value(sample)
                assert sample.accepts(form, got, []), (text(form), sample.value(form), got, sample.variables)
                compared += not sample.value(form).is_poison
            literal = Evaluator(sample.variables, sample.arithmetic, is_literal=True)
            for node in sample.values:
                if not isinstance(node, Form) and node.type.kind == INTEGER:
                    value = literal.value(node)
                    assert node.poison or not value.is_poison, text(node)
                    if not value.is_poison:
                        assert not value.bits & ~node.maybe, text(node)
                        assert signed(value.bits, node.type.bits) >> signed_width(node) - 1 in (0, -1), text(node)
        return compared


def text(node, depth=4):
    inside = " ".join(text(arg, depth - 1) for arg in node.args) if depth else "..."
    return hex(node.bits) if node.op == "const" else f"({node.op}:{node.type}+{node.flags} {inside})"


WIDTHS = [integer(width) for width in (1, 2, 7, 8, 16, 24, 31, 32, 32, 32, 33, 48, 64, 64, 64, 96, 128, 256)]
