"""The operands of an image instruction, which its name and its fields decide.

Its addresses are one list of dwords, in this order; the words are those of its name.

    o  b  c  |  d: each coordinate's derivative in x, then in y  |  coordinates  |  l, cl or mip

With `a16` the last two groups are halves, packed together; `g16` packs each run of derivatives. A row has five address
operands. Those in use hold a dword each, but the last holds the rest, and the others are off. gfx11 can also take the
whole list in the first.
"""

from typing import Final, NamedTuple

from dagisel.isa.table import ATOMIC, BVH, LOAD, WRITES_RAY, Opcode

ADDRESS_OPERANDS: Final = 5


class Dimension(NamedTuple):
    name: str  # in assembly, after SQ_RSRC_IMG_
    coordinates: int  # with the slice, face or fragment
    derivatives: int  # in each direction


# By the value of the dim field.
DIMENSIONS: Final = (
    Dimension("1D", 1, 1), Dimension("2D", 2, 2), Dimension("3D", 3, 3), Dimension("CUBE", 3, 2),
    Dimension("1D_ARRAY", 2, 1), Dimension("2D_ARRAY", 3, 2), Dimension("2D_MSAA", 3, 2),
    Dimension("2D_MSAA_ARRAY", 4, 2),
)  # fmt: skip


def first_address(op: Opcode) -> int:
    """Its place among the sources, after the data of a store or an atomic."""
    return 0 if op.effects & LOAD else 1


def channel_names(dmask: int) -> str:
    return "".join([name for bit, name in enumerate("xyzw") if dmask >> bit & 1])


def gathers(op: Opcode) -> bool:
    """Whether dmask chooses one channel, of which four values come back."""
    return op.name.startswith(("image_gather4", "image_msaa"))


def converts(op: Opcode) -> bool:
    """Whether it converts texels from or to their format, and so can take d16."""
    return not ("pck" in op.name or "_get_" in op.name or op.effects & (ATOMIC | BVH))


def data_dwords(op: Opcode, fields: dict[str, int]) -> int:
    """With the status dword that tfe or lwe adds."""
    values = 4 if gathers(op) else max(1, fields.get("dmask", 0).bit_count())
    return (values + 1 >> 1 if fields.get("d16") else values) + (fields.get("tfe", 0) | fields.get("lwe", 0))


def address_runs(op: Opcode, fields: dict[str, int]) -> list[tuple[int, bool]]:
    """The addresses in runs that each start a dword: how many values, and whether they are halves. Not for a ray."""
    words = op.name.split("_")
    a16 = bool(fields.get("a16"))
    if "resinfo" in words:
        return [(1, a16)]
    dimension = DIMENSIONS[fields.get("dim", 0)]
    runs = [(1, a16 and word == "b") for word in ("o", "b", "c") if word in words]
    if "d" in words:
        runs += [(dimension.derivatives, "g16" in words)] * 2
    return [*runs, (dimension.coordinates + ("l" in words or "cl" in words or "mip" in words), a16)]


def address_widths(op: Opcode, fields: dict[str, int], in_one: bool) -> list[int]:
    """The dwords of each address operand that is in use. `in_one` asks for gfx11's short form."""
    if op.effects & WRITES_RAY:
        widths = [2, 2, 3, 3, 2 if "dual" in op.name else 1]
    elif op.effects & BVH:  # node, extent, origin, direction and its inverse
        widths = [2 if "64" in op.name else 1, 1, 3, 3] + ([] if fields.get("a16") else [3])
    else:
        dwords = sum([count + 1 >> 1 if halves else count for count, halves in address_runs(op, fields)])
        alone = min(dwords, ADDRESS_OPERANDS - (op.format == "VSAMPLE")) - 1
        widths = [1] * alone + [dwords - alone]
    return [sum(widths)] if in_one and op.format == "MIMG" else widths
