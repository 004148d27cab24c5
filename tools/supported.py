"""Prints docs/supported.md from the chip and intrinsic tables: python tools/supported.py > docs/supported.md"""

import textwrap

from dagisel.ir.intrinsics import rows
from dagisel.target.chips import CHIPS


def _listed(names):
    return textwrap.fill(", ".join(f"`{name}`" for name in names) + ".", 120, break_on_hyphens=False)


def page():
    generic = sorted(name for name in rows() if not name.startswith("amdgcn."))
    own = sorted(name.removeprefix("amdgcn.") for name in rows() if name.startswith("amdgcn."))
    return f"""# What is supported

`tools/supported.py` writes this page from the tables. Anything else is refused, with its name and line.

## Chips

{_listed(CHIPS)}

Each in wave32 and wave64, and in WGP and CU mode.

## Beyond plain functions

| Construct | How it is compiled |
| --- | --- |
| Variadic functions | As by llc, so either's code can call the other's: a last argument points at the rest |
| Constructors and destructors | As by llc: arrays, which the kernels `amdgcn.device.init` and `.fini` walk |
| Aliases and initializers | Any constant that comes to a number, or to a symbol's 64-bit address plus a number |
| `invoke` | As a call. Nothing unwinds, so landing pads are dropped |
| `byval` | Outside private and flat memory, the callee may only access its copy or cast it to flat |
| `llvm.lifetime` | Allocas that no lane has alive at once share memory |
| `fp128` | Moves, `fneg`, `fabs`, `copysign` and `is.fpclass` |
| Masked loads and stores | Elements of odd widths are packed, as in any vector in memory. llc pads them |
| A ballot narrower than the wave | Its lowest lanes |
| Assembly | [Inline, and at the module's level](inline-assembly.md) |

## Intrinsics

`*` stands for any further words. One that needs an instruction which the chip lacks is an error on that chip.

After `llvm.`:

{_listed(generic)}

After `llvm.amdgcn.`:

{_listed(own)}
"""


if __name__ == "__main__":
    print(page(), end="")
