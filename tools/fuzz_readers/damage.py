"""Mutations that know no format: of bytes, of binary fields, and of the words of a text."""

import re

EDGES = sorted({(1 << n) + step for n in (0, 2, 4, 5, 6, 7, 8, 10, 12, 16, 24, 31, 32, 63, 64) for step in (-1, 0, 1)})
ODD_WORDS = [
    "",
    "9" * 5000,
    "1e999",
    "-0.0",
    "0x",
    "٣",
    "²",
    "é",
    "\0",
    "\r",
    "\n",
    "\f",
    "(" * 3000,
    *'()[]{}<>"\\,:;=|-+*#%.',
]
_WORD = r"[\w.]+|\S"


def edge(rng):
    return rng.choice(EDGES) * rng.choice([1, 1, 1, -1]) if rng.random() < 0.6 else rng.randrange(40)


def repeat(rng, mutate, subject):
    for _ in range(rng.choice([1, 1, 1, 2, 2, 3, 5])):
        subject = mutate(subject)
    return subject


def replace_one(rng, text, pattern, make):
    """Puts `make(match)` in place of one match, if there is any."""
    matches = list(re.finditer(pattern, text))
    if not matches:
        return text
    match = rng.choice(matches)
    return text[: match.start()] + make(match) + text[match.end() :]


def damage_bytes(rng, data):
    at = rng.randrange(len(data) + 1)
    if rng.random() < 0.8:
        flipped = bytes(byte ^ 1 << rng.randrange(8) for byte in data[at : at + 1])
        return data[:at] + rng.choice([flipped, flipped, rng.randbytes(1), b"\0", b"\xff"]) + data[at + 1 :]
    other = rng.randrange(len(data) + 1)
    return data[:at] + rng.choice([b"", data[other:], rng.randbytes(4) + data[at:]])


def damage_field(rng, data, start, end):
    """Changes an aligned little-endian number between two offsets."""
    size = rng.choice([1, 2, 4, 4, 8])
    at = start + rng.randrange(max(end - start, 1)) // size * size
    old = int.from_bytes(data[at : at + size], "little")
    new = rng.choice([edge(rng), old + edge(rng), old ^ 1 << rng.randrange(8 * size), rng.randrange(len(data) + 1)])
    return data[:at] + (new % (1 << 8 * size)).to_bytes(size, "little") + data[at + size :]


def damage_words(rng, text, donor):
    """Drops, repeats or replaces a word or a group, mostly with one of its own kind from `donor`."""
    kind = rng.choice([_WORD, _WORD, r"\S+", r"\b\d\w*", r"\b[a-z]\w+", r"\b[a-z]\b", r"\([^()]*\)", r"\[.*?\]", ".+"])
    borrowed = rng.choice(re.findall(kind, donor) or [""])

    def make(match):
        old = match[0]
        if old[0].isdigit() and rng.random() < 0.7:
            return str(edge(rng))
        odd = rng.choice(ODD_WORDS)
        return rng.choice([borrowed] * 6 + ["", odd, old + odd, odd + old, f"{old} {borrowed}", f"{old} {old}"])

    return replace_one(rng, text, kind, make)


def damage_tree(rng, tree):
    """Changes one place in nested lists and dicts, as JSON and MessagePack hold them."""
    if not isinstance(tree, dict | list) or not tree or rng.random() < 0.1:
        if isinstance(tree, int) and rng.random() < 0.7:
            return max(min(edge(rng), (1 << 64) - 1), -1 << 63)
        return rng.choice([None, True, 1, -1, 0.5, 1e308, float("nan"), "", "a\0\n", "hidden_x", [], {}, [tree]])
    copy = tree.copy()
    key = rng.choice(list(tree) if isinstance(tree, dict) else range(len(tree)))
    if rng.random() < 0.1:
        del copy[key]
    else:
        copy[key] = damage_tree(rng, tree[key])
    return copy
