"""The kernel descriptor's fields, from targets/descriptor.txt."""

from typing import Final

from dagisel.tables import read_table

BYTES: Final = 64
# Each field's lowest bit in the whole descriptor, and its width.
FIELDS: Final = {
    name: (8 * int(row[1]) + int(row[2]), int(row[3])) for name, row in read_table("targets/descriptor.txt", 4).items()
}
ENTRY_FIELD: Final = FIELDS["entry_offset"][0] // 8  # the byte where it holds the distance to its kernel's code


def pack(values: dict[str, int]) -> bytes:
    return sum([value << FIELDS[name][0] for name, value in values.items()]).to_bytes(BYTES, "little")


def unpack(data: bytes) -> dict[str, int]:
    """Every field, as an unsigned number."""
    bits = int.from_bytes(data, "little")
    return {name: bits >> low & (1 << width) - 1 for name, (low, width) in FIELDS.items()}
