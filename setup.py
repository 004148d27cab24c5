"""What pyproject.toml cannot say: the tables ship inside the package, and mypyc compiles it.

An editable install is plain Python, as is one on a machine with no C compiler. DAGISEL_COMPILE=0 asks for that too, and
DAGISEL_COMPILE=1 makes a missing C compiler an error. DAGISEL_C_LEVEL=2 gains 2%, and builds 40% longer.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from setuptools import Distribution, Extension, find_packages, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py
from setuptools.errors import BaseError, CCompilerError

TABLES = {"dagisel.targets": "targets", "dagisel.intrinsics": "intrinsics"}
# The packages that compiling spends its time in. The simulator spends its time in NumPy.
COMPILED = "analysis dag emit inline_asm ir isa legalize lower mir opt passes prepare rules select target".split()
ALSO_COMPILED = "compilation packages pipeline tables cli/compile cli/main cli/options cli/output cli/streams".split()
# The parser's child needs no compiled code. It would turn malformed machine IR into a TypeError, or worse.
INTERPRETED = ("ir/_*", "mir/parse*")
PARTS = 16  # of the C code; each parses the same large headers, and takes 400 MB to compile


def has_c_compiler():
    with TemporaryDirectory() as folder:
        Path(folder, "probe.c").write_text("#include <Python.h>\nPyMODINIT_FUNC PyInit_probe(void) { return NULL; }\n")
        probe = build_ext(Distribution({"ext_modules": [Extension("probe", [f"{folder}/probe.c"])]}))
        probe.build_lib = probe.build_temp = folder
        probe.ensure_finalized()
        try:
            probe.run()
        except (BaseError, CCompilerError) as error:
            print(f"dagisel will be plain Python, since C cannot be compiled here: {error}", file=sys.stderr)
            return False
    return True


def extensions():
    wish = os.environ.get("DAGISEL_COMPILE")
    builds = not {"bdist_wheel", "build", "build_ext"}.isdisjoint(sys.argv)  # pip also runs this only for metadata
    if wish == "0" or not builds or wish != "1" and not has_c_compiler():
        return []
    from mypyc.build import mypycify

    modules = [path for name in COMPILED for path in sorted(Path("dagisel", name).rglob("*.py"))]
    modules = [str(path) for path in modules if not any(map(path.match, INTERPRETED))]
    modules += [f"dagisel/{name}.py" for name in ALSO_COMPILED]
    # The build environment has none of the run-time dependencies, so it cannot check the modules that use them.
    flags = ["--config-file=", "--ignore-missing-imports", "--follow-imports=silent"]
    level = os.environ.get("DAGISEL_C_LEVEL", "1")
    library, *stubs = mypycify(flags + modules, opt_level=level, debug_level="0", multi_file=True, group_name="dagisel")
    library.sources = joined(library.sources)
    if sys.platform != "win32":
        library.extra_compile_args = [*library.extra_compile_args, "-Wno-error"]  # a newer compiler has new warnings
    return [library, *stubs]


def joined(sources):
    """Joins mypyc's file for each module into a few of about one size."""
    modules = sorted([Path(path) for path in sources if Path(path).name.startswith("__native_dagisel")])
    parts = [b""] * PARTS
    total, done = sum(path.stat().st_size for path in modules), 0
    for path in modules:
        parts[done * PARTS // total] += path.read_bytes()
        done += path.stat().st_size
    paths = [modules[0].with_name(f"part{number}.c") for number in range(PARTS)]
    for path, code in zip(paths, parts, strict=True):
        path.write_bytes(code)
    return [*map(str, paths), *[path for path in sources if Path(path) not in modules]]


class BuildSideBySide(build_ext):
    """Compiles one extension's files on every core, where setuptools would give each extension one."""

    def build_extensions(self):
        compile_in_turn = self.compiler.compile
        self.parallel = self.parallel or os.cpu_count()
        with ThreadPoolExecutor(self.parallel) as pool:

            def compile_at_once(sources, **options):
                return [*pool.map(lambda source: compile_in_turn([source], **options)[0], sources)]

            if self.compiler.compiler_type != "msvc":  # which sets itself up during its first file
                self.compiler.compile = compile_at_once
            super().build_extensions()


class BuildAndWorkAhead(build_py):
    def run(self):
        super().run()
        if not self.editable_mode:
            subprocess.run([sys.executable, "-B", "-m", "dagisel.start.ahead", f"{self.build_lib}/dagisel"], check=True)


setup(
    packages=[*find_packages(include=["dagisel", "dagisel.*"]), *TABLES],
    package_dir={"dagisel": "dagisel", **TABLES},
    package_data={"dagisel": ["py.typed"], "": ["*.txt", "*.rules", "*.html", "*.css", "*.js"]},
    ext_modules=extensions(),
    cmdclass={"build_ext": BuildSideBySide, "build_py": BuildAndWorkAhead},
)
