"""Facts about the DAG's operations that rules rely on."""

from typing import Final

COMMUTATIVE: Final = frozenset(
    "add mul and or xor smin smax umin umax mulhu mulhs umul_wide smul_wide eq ne uadd.sat sadd.sat fadd "
    "fmul fma minnum maxnum minimum maximum packed.fadd packed.fmul".split()
)
INTEGER_COMPARISONS: Final = ("eq", "ne", "ult", "ule", "ugt", "uge", "slt", "sle", "sgt", "sge")
FLOAT_COMPARISONS: Final = tuple("foeq fone folt fole fogt foge ford fueq fune fult fule fugt fuge funo".split())
BOOLEAN_RESULT: Final = frozenset((*INTEGER_COMPARISONS, *FLOAT_COMPARISONS, "is.fpclass", "amdgcn.class"))


def _mirror(comparison: str) -> str:
    relation = comparison[-2:]
    return comparison[:-2] + {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}.get(relation, relation)


# What each operation becomes when its first two operands are swapped.
SWAPPED: Final = {op: _mirror(op) for op in INTEGER_COMPARISONS + FLOAT_COMPARISONS} | {op: op for op in COMMUTATIVE}

# These only name other nodes' registers, and need no instruction.
FREE: Final = frozenset(("view", "word", "pair", "vector", "freeze", "bounded"))

# What guards and results may work out while compiling, with the number of operands of each.
COMPUTATIONS: Final = {
    "+": 2, "-": 2, "*": 2, "&": 2, "|": 2, "^": 2, "<<": 2, ">>": 2, "<": 2, "<=": 2, "==": 2, "!=": 2, "||": 2,
    "~": 1, "!": 1, "ilog2": 1, "pow2": 1, "low_mask": 1, "ones": 1, "signed": 1, "exp2f": 1, "reciprocal": 1,
    "maybe": 1, "fits": 2, "sfits": 2, "constant": 1, "divergent": 1, "in_sgpr": 1, "normal": 1,
    "quiet": 1, "lane_product": 1, "inline": 1,
}  # fmt: skip
