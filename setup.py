"""What pyproject.toml cannot say: the tables ship inside the package, and DAGISEL_COMPILE=1 builds with mypyc."""

import os
from pathlib import Path

from setuptools import find_packages, setup

TABLES = {"dagisel.targets": "targets", "dagisel.intrinsics": "intrinsics"}
# The packages that compiling spends its time in. The simulator spends its time in NumPy.
COMPILED = "analysis dag emit inline_asm ir isa legalize lower mir opt passes prepare rules select target".split()


def extensions():
    if os.environ.get("DAGISEL_COMPILE") != "1":
        return []
    from mypyc.build import mypycify

    modules = [path for name in COMPILED for path in sorted(Path("dagisel", name).rglob("[!_]*.py"))]
    # Compiled code would turn a user's malformed machine IR into a TypeError, or worse.
    modules = [path for path in modules if not path.match("mir/parse*")]
    modules.append(Path("dagisel/pipeline.py"))
    # The build environment has none of the run-time dependencies, so it cannot check the modules that use them.
    flags = ["--config-file=", "--ignore-missing-imports", "--follow-imports=silent"]
    return mypycify([*flags, *map(str, modules)], opt_level="1", debug_level="0", group_name="dagisel.compiled")


setup(
    packages=[*find_packages(include=["dagisel", "dagisel.*"]), *TABLES],
    package_dir={"dagisel": "dagisel", **TABLES},
    package_data={"dagisel": ["py.typed"], "": ["*.txt", "*.rules", "*.html", "*.css", "*.js"]},
    ext_modules=extensions(),
)
