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

## Intrinsics

`*` stands for any further words. One that needs an instruction which the chip lacks is an error on that chip.

After `llvm.`:

{_listed(generic)}

After `llvm.amdgcn.`:

{_listed(own)}
"""


if __name__ == "__main__":
    print(page(), end="")
