"""Writes the HSA metadata's MessagePack. Importing msgpack would add a tenth to a small kernel's command."""


def _sized(size: int, short: int, limit: int, tags: list[tuple[int, int]]) -> bytes:
    """A size below `limit` is added to the tag `short`. Others follow the first tag whose bytes hold them."""
    if size < limit:
        return bytes([short + size])
    for tag, width in tags:
        if size >> 8 * width == 0:
            return bytes([tag]) + size.to_bytes(width, "big")
    raise OverflowError(f"{size} does not fit in MessagePack")


def pack(value: object) -> bytes:
    if isinstance(value, bool):
        return b"\xc3" if value else b"\xc2"
    if isinstance(value, int):
        return _sized(value, 0, 128, [(0xCC, 1), (0xCD, 2), (0xCE, 4), (0xCF, 8)]) if value >= 0 else _negative(value)
    if isinstance(value, str):
        text = value.encode("utf-8", "surrogateescape")
        return _sized(len(text), 0xA0, 32, [(0xD9, 1), (0xDA, 2), (0xDB, 4)]) + text
    if isinstance(value, dict):
        pairs = [pack(key) + pack(each) for key, each in value.items()]
        return _sized(len(pairs), 0x80, 16, [(0xDE, 2), (0xDF, 4)]) + b"".join(pairs)
    if isinstance(value, (list, tuple)):
        items = [pack(each) for each in value]
        return _sized(len(items), 0x90, 16, [(0xDC, 2), (0xDD, 4)]) + b"".join(items)
    raise TypeError(f"metadata cannot hold {value!r}")


def _negative(value: int) -> bytes:
    if value >= -32:
        return bytes([value & 0xFF])
    order = len([width for width in (1, 2, 4) if value < -1 << 8 * width - 1])
    return bytes([0xD0 + order]) + value.to_bytes(1 << order, "big", signed=True)
