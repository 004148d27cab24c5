"""Our MessagePack is the library's, byte for byte."""

import msgpack

from dagisel.emit.message_pack import pack


def test_every_size_of_every_kind():
    edges = [(1 << bits) + step for bits in (0, 4, 5, 7, 8, 15, 16, 31, 32, 62) for step in (-1, 0, 1)]
    values = [True, False, "é\udc80", (1, [2]), (1 << 64) - 1, *edges, *[-edge for edge in edges]]
    for size in [edge for edge in edges if edge < 70_000]:
        values += ["x" * size, [True] * size, dict.fromkeys(range(size), False)]
    for value in values:
        assert pack(value) == msgpack.packb(value, unicode_errors="surrogateescape")
