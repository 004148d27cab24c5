"""Does once, as the package is built, what would otherwise be done at every start. setup.py runs this.

    python -m dagisel.start.ahead PACKAGE_FOLDER

It splits the tables and outlines the rules, with the code that a checkout runs each time.
"""

import marshal
import sys
from pathlib import Path

from dagisel import tables
from dagisel.ir import intrinsics
from dagisel.rules.ruleset import STAGES, built_in_roots, outlined_rules


def write(package: Path) -> None:
    """Each result is unpacked only when it is wanted."""
    intrinsics.rows()
    for stage in STAGES:
        for op in built_in_roots(stage):
            outlined_rules(stage, op)
    results = {key: marshal.dumps(work(), 4) for key, work in [*tables.WORK.items()]}
    (package / Path(tables.AHEAD).name).write_bytes(marshal.dumps(results, 4))


if __name__ == "__main__":
    write(Path(sys.argv[1]))
