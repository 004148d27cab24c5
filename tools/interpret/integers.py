"""Integer operations on exact scalars, with the flags that make their results poison."""

import operator

from interpret.values import POISON, signed

_WRAPPING = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
_PREDICATES = "eq ne ugt uge ult ule sgt sge slt sle".split()  # numbered from 32


def _quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _limits(sign, width):
    return (-1 << width - 1, (1 << width - 1) - 1) if sign == "s" else (0, (1 << width) - 1)


def clamp(number, sign, width):
    low, high = _limits(sign, width)
    return max(low, min(number, high))


def _read(bits, sign, width):
    return signed(bits, width) if sign == "s" else bits


def _overflows(operation, sign, width, a, b):
    exact = operation(_read(a, sign, width), _read(b, sign, width))
    return clamp(exact, sign, width) != exact


def compare(predicate, width, a, b):
    predicate = _PREDICATES[predicate - 32] if isinstance(predicate, int) else predicate
    return int(getattr(operator, predicate[-2:])(_read(a, predicate[0], width), _read(b, predicate[0], width)))


def divides_badly(op, width, a, b):
    """Whether the behaviour is undefined. The operands need not be exact."""
    return b in (0, POISON) or op[0] == "s" and b == (1 << width) - 1 and a in (1 << width - 1, POISON)


def _wrapping(op, words, width, a, b):
    if op == "shl" and b >= width:
        return POISON
    operation = _WRAPPING.get(op) or (lambda a, _: a << b)
    if any(f"n{sign}w" in words and _overflows(operation, sign, width, a, b) for sign in "su"):
        return POISON
    return operation(a, b)


def _bit_field(sign, width, value, start, length):
    start, length = start % width, length % width
    return _read(_read(value, sign, width) >> start & (1 << length) - 1, sign, length) if length else 0


def evaluate(op, words, width, result_width, a, b=0, c=0):
    """A number that the caller cuts to the result's width, POISON, or None for an operation that is not known."""
    sign, rest = op[0], op[1:]
    x, y = _read(a, sign, width), _read(b, sign, width)
    match op:
        case "add" | "sub" | "mul" | "shl":
            return _wrapping(op, words, width, a, b)
        case "lshr" | "ashr":
            if b >= width or "exact" in words and a & (1 << b) - 1:
                return POISON
            return (signed(a, width) if op == "ashr" else a) >> b
        case "udiv" | "sdiv":
            return POISON if "exact" in words and x % y else _quotient(x, y)
        case "urem" | "srem":
            return x - y * _quotient(x, y)
        case "or":
            return POISON if "disjoint" in words and a & b else a | b
        case "and" | "xor":
            return a & b if op == "and" else a ^ b
        case "icmp":
            predicate = next(word for word in words if word in _PREDICATES)
            return POISON if "samesign" in words and (a ^ b) >> width - 1 else compare(predicate, width, a, b)
        case "zext" | "sext":
            return POISON if "nneg" in words and a >> width - 1 else x
        case "trunc":
            kept = a & (1 << result_width) - 1
            lost = any(f"n{s}w" in words and _read(kept, s, result_width) != _read(a, s, width) for s in "su")
            return POISON if lost else a
        case "umin" | "smin" | "umax" | "smax":
            return min(x, y) if rest == "min" else max(x, y)
        case "ucmp" | "scmp":
            return (x > y) - (x < y)
        case "uadd.sat" | "sadd.sat" | "usub.sat" | "ssub.sat":
            return clamp(_WRAPPING[rest[:3]](x, y), sign, width)
        case _ if op.endswith(".overflows"):
            return int(_overflows(_WRAPPING[rest[:3]], sign, width, a, b))
        case "ushl.sat" | "sshl.sat":
            return POISON if b >= width else clamp(x << b, sign, width)
        case "abs":
            return POISON if b and a == 1 << width - 1 else abs(signed(a, width))
        case "ctlz" | "cttz":
            if not a:
                return POISON if b else width
            return width - a.bit_length() if op == "ctlz" else (a & -a).bit_length() - 1
        case "ctpop":
            return a.bit_count()
        case "bitreverse":
            return int(f"{a:0{width}b}"[::-1], 2)
        case "bswap":
            return int.from_bytes(a.to_bytes(width // 8, "little"), "big")
        case "fshl" | "fshr":
            return (a << width | b) >> (width - c % width if op == "fshl" else c % width)
        case "amdgcn.ubfe" | "amdgcn.sbfe":
            return _bit_field(op[7], width, a, b, c)
        case "amdgcn.mul.u24":
            return (a & 0xFFFFFF) * (b & 0xFFFFFF)
        case "amdgcn.mul.i24":
            return signed(a & 0xFFFFFF, 24) * signed(b & 0xFFFFFF, 24)
    return None
