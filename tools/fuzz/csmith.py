"""Programs from csmith, with a copy of the global variables for each work-item.

The variables become the fields of a struct in scratch, LDS or global memory, to which every function gets a pointer.
The input then changes the integers among them, so that the lanes take different paths.
"""

import re
import subprocess
import tempfile
from random import Random

import numpy as np
from oracles import tool

from fuzz.c_program import LEVELS, CProgram
from fuzz.host import interesting_words

# Reading one member of a union after a store to a smaller one gives bytes that C leaves open.
_FLAGS = "--concise --no-argc --no-unions --max-array-dim 2 --max-array-len-per-dim 4 --max-struct-fields 5".split()
_INPUTS = 16  # words for each work-item
_FEWEST_BRANCHES = 6  # clang folds most of csmith's programs to less
_HEADER = """\
#define STATIC static
#define UNDEFINED(value) (value)
#define LOG_INDEX
#define LOG_EXEC
#define FUNC_NAME(name) (safe_##name)
float fabsf(float), ldexpf(float, int);
double fabs(double), ldexp(double, int);
#include <float.h>
#include <safe_math.h>
#define transparent_crc(value, ...) (hash = (hash << 7 | hash >> 57) + (uint64_t)(value))
"""
_VARIABLE = re.compile(r"^static ([^=(\n]*\b(g_\d+)[^=\n]*) = (.*);.*\n", re.M)
_PLACES = (
    "struct State own, *state = &own;",
    "struct State own, *state = &own;",
    # Not in a buffer of the launch, where the simulator refuses the never-set padding of a struct that is copied.
    """static GLOBAL struct State all[LANES];
    struct State *state = (struct State *)&all[lane];""",
    """static LDS struct State all[sizeof(struct State) * LANES > 60000 ? 1 : LANES];
    struct State own, *state = sizeof own * LANES > 60000 ? &own : (struct State *)&all[lane];""",
)


def _csmith(random):
    sizes = {"funcs": (2, 3, 5), "block-depth": (3, 4), "block-size": (3, 4), "expr-complexity": (3, 5, 10)}
    flags = [word for name, choices in sizes.items() for word in (f"--max-{name}", str(random.choice(choices)))]
    flags += [f"--no-{name}" for name in ("volatiles", "pointers", "bitfields", "math64") if random.random() < 0.3]
    with tempfile.TemporaryDirectory() as folder:  # it leaves a file behind
        command = [tool("csmith"), "--seed", str(random.getrandbits(31)), *_FLAGS, *flags]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout


def _with_own_state(text, random):
    variables = _VARIABLE.findall(text)
    text, _, main = _VARIABLE.sub("", text).replace('#include "csmith.h"', _HEADER).partition("int main (void)")
    text = re.sub(r"(?m)^(static [^\n]*\bfunc_\d+)\(", r"\1(struct State *state, ", text)
    text = re.sub(r"\b(func_\d+)\((?!struct State)", r"\1(state, ", text)
    text = re.sub(r"state, (void)?\)", "state)", text)
    fields = "".join(f"  {declaration};\n" for declaration, _, _ in variables)
    names = "".join(f"#define {name} (state->{name})\n" for _, name, _ in variables)
    first_function = re.search(r"(?m)^static .*func_1\(", text).start()
    integers = [name for declaration, name, _ in variables if re.fullmatch(r"(volatile )?u?int\w+ +g_\d+", declaration)]
    changes = [
        f"{name} ^= in[{random.choice((_INPUTS, _INPUTS, 0))} * lane + {random.randrange(_INPUTS)}]"
        f" & {random.choice((1, 7, 255, 0xFFFFFFFF))}u;"
        for name in integers
    ]
    sums = main.partition("func_1();")[2].partition("platform_main_end")[0]
    lines = [
        f"{text[:first_function]}struct State {{\n{fields}  int last;\n}};\n{names}{text[first_function:]}",
        "static inline __attribute__((always_inline)) void work(PARAMETERS, uint32_t lane) {",
        random.choice(_PLACES),
        f"struct State first = {{{''.join(f'{value}, ' for _, _, value in variables)}0}};",
        "__builtin_memcpy(state, &first, sizeof first);",
        *changes,
        "func_1(state);",
        "uint64_t hash = 0;\nint i, j;",
        re.sub(r".*printf.*\n", "", sums),
        "((GLOBAL uint64_t *)out)[lane] = hash;\n}",
    ]
    return "\n".join(lines) if integers else ""


def generate(seed, options):
    """Draws programs until one keeps its branches and ends soon enough."""
    random = Random(seed)
    lanes = random.choice((1, 7, 32, 32, 64) if "mattr" not in options else (7, 40, 64))
    while True:
        text = _csmith(random)
        if not 8000 < len(text) < 50_000 or not (body := _with_own_state(text, random)):
            continue
        words = interesting_words(np.random.default_rng(seed), _INPUTS * lanes)
        buffers = {"in": words, "out": np.zeros(4 * lanes, np.uint32), "reals": np.zeros(4, np.float32)}
        program = CProgram(body, random.choice(LEVELS), options, lanes, buffers, 0, trips=400)
        if program.device_ir().count("br i1") >= _FEWEST_BRANCHES and program.case:
            return program
