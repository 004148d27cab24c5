"""A case: a kernel's launch, its buffers, and what they must hold afterwards. See docs/launch-format.md."""

import json
import math
import struct
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from tokenize import TokenError
from typing import Any, Final, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dagisel.errors import DagiselError

MAX_WORKGROUP_SIZE: Final = 1024
MAX_DATA_BYTES: Final = 1 << 30
MAX_BUFFERS: Final = 1024

_EXPECTED: Final = ".expected"
_KEYS: Final = ("kernel", "cpus", "grid", "block", "dynamic_lds", "args", "outputs")
_INTEGER_BYTES: Final = {"i8": 1, "i16": 2, "i32": 4, "i64": 8, "u32": 4, "u64": 8}
_FLOAT_CODES: Final = {"f16": "<e", "f32": "<f", "f64": "<d"}


class LaunchError(DagiselError):
    """The case is malformed."""


@dataclass(frozen=True)
class Buffer:
    """An argument: the address of a buffer."""

    name: str


@dataclass(frozen=True)
class LdsPointer:
    """An argument: a pointer this many bytes into the dynamic LDS."""

    offset: int


Value: TypeAlias = Buffer | LdsPointer | bytes


@dataclass(frozen=True)
class Output:
    """What a buffer must hold afterwards. With no tolerance it must be equal; NaN equals NaN either way."""

    expected: NDArray[Any] | None = None  # None accepts anything
    rtol: float = 0.0
    atol: float = 0.0


@dataclass
class Case:
    """Buffers that `outputs` does not name must stay as they were. A run never changes the case."""

    kernel: str
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    args: list[Value]
    buffers: dict[str, NDArray[Any]]
    outputs: dict[str, Output] = field(default_factory=dict)
    dynamic_lds: int = 0
    cpus: list[str] = field(default_factory=list)
    folder: Path | None = None

    def __post_init__(self) -> None:
        problem = self._find_problem()
        if problem:
            raise LaunchError(problem, self.file)

    @property
    def file(self) -> str:
        return str(self.folder / "case.json") if self.folder else ""

    def ir_path(self, chip: str) -> Path:
        """CHIP.ll or kernel.ll, or else the IR for another chip of the same generation."""
        if self.folder is None:
            raise LaunchError("a case that was built in memory has no IR file")
        relatives = sorted(path.name for path in self.folder.glob("gfx*.ll") if path.name[:5] == chip[:5])
        for name in (f"{chip}.ll", "kernel.ll", *relatives):
            if (self.folder / name).is_file():
                return self.folder / name
        raise LaunchError(f"the case has neither {chip}.ll nor kernel.ll", str(self.folder))

    def _find_problem(self) -> str:
        if min(*self.grid, *self.block) < 1:
            return "every size in grid and block must be at least 1"
        if math.prod(self.block) > MAX_WORKGROUP_SIZE:
            return f"the block has {math.prod(self.block)} work-items; the limit is {MAX_WORKGROUP_SIZE}"
        if self.grid[0] * self.block[0] >> 32 or max(self.grid[1:]) >> 16:
            return "the grid must have fewer than 2**32 work-items in x, and fewer than 65536 workgroups in y and z"
        if len(self.buffers) > MAX_BUFFERS:
            return f"there are {len(self.buffers)} buffers; the limit is {MAX_BUFFERS}"
        for number, argument in enumerate(self.args):
            if isinstance(argument, Buffer) and argument.name not in self.buffers:
                return f"args[{number}] names the buffer {argument.name!r}, which has no data"
            if isinstance(argument, LdsPointer) and not 0 <= argument.offset <= self.dynamic_lds:
                return f"args[{number}] points outside the {self.dynamic_lds} bytes of dynamic_lds"
        for name, output in self.outputs.items():
            if name not in self.buffers:
                return f"outputs names the buffer {name!r}, which has no data"
            first, expected = self.buffers[name], output.expected
            if expected is not None and (expected.dtype, expected.shape) != (first.dtype, first.shape):
                return f"{name} and {name}{_EXPECTED} differ in type or shape"
        return ""


def scalar(type: str, number: int | float) -> bytes:
    """An argument of one of the format's number types, as in scalar("f32", 2.5). An integer may have either sign."""
    if type in _FLOAT_CODES:
        return struct.pack(_FLOAT_CODES[type], number)
    return int(number).to_bytes(_INTEGER_BYTES[type], "little", signed=number < 0)


def load_case(folder: str | Path) -> Case:
    folder = Path(folder)
    if not folder.is_dir():
        raise LaunchError("a case is a folder with case.json and data.npz; this is no folder", str(folder))
    launch = _Launch(folder / "case.json")
    kernel = launch.get("kernel", str, "a name")
    grid, block = launch.sizes("grid"), launch.sizes("block")
    args = [launch.argument(number, entry) for number, entry in enumerate(launch.get("args", list, "a list"))]
    cpus = launch.get("cpus", list, "a list of chips", [])
    launch.require(all(isinstance(cpu, str) for cpu in cpus), "cpus must be a list of chips")
    dynamic_lds = launch.get("dynamic_lds", int, "a number of bytes", 0)
    launch.require(dynamic_lds >= 0, "dynamic_lds must be a number of bytes")
    arrays = _read_arrays(folder / "data.npz")
    entries = launch.get("outputs", dict, "an object").items()
    outputs = {name: launch.output(name, entry, arrays) for name, entry in entries}
    buffers = {name: array for name, array in arrays.items() if not name.endswith(_EXPECTED)}
    return Case(kernel, grid, block, args, buffers, outputs, dynamic_lds, cpus, folder)


class _Launch:
    """case.json, read with a check on every value."""

    def __init__(self, path: Path) -> None:
        self.file = str(path)
        try:
            self.top = json.loads(path.read_bytes())
        except OSError as error:
            raise LaunchError(error.strerror or "cannot be read", self.file) from None
        except json.JSONDecodeError as error:
            raise LaunchError(f"not JSON: {error.msg}", self.file, error.lineno) from None
        except (ValueError, RecursionError):
            raise LaunchError("not JSON text, or nested too deeply", self.file) from None
        self.require(isinstance(self.top, dict), "the launch must be a JSON object")
        for key in self.top:
            self.require(key in _KEYS, f"unknown key {key!r}; the keys are {', '.join(_KEYS)}")

    def require(self, condition: object, message: str) -> None:
        if not condition:
            raise LaunchError(message, self.file)

    def get(self, key: str, kind: type, description: str, default: Any = None) -> Any:
        self.require(key in self.top or default is not None, f"the key {key!r} is missing")
        value = self.top.get(key, default)
        self.require(type(value) is kind, f"{key} must be {description}")
        return value

    def sizes(self, key: str) -> tuple[int, int, int]:
        sizes = self.get(key, list, "three integers")
        self.require([type(size) for size in sizes] == [int] * 3, f"{key} must be three integers")
        return sizes[0], sizes[1], sizes[2]

    def argument(self, number: int, entry: Any) -> Value:
        where = f"args[{number}]"
        self.require(isinstance(entry, dict) and len(entry) == 1, f'{where} must have one key, as in {{"i32": 7}}')
        ((kind, value),) = entry.items()
        kinds = ("buffer", "bytes", "lds", *_INTEGER_BYTES, *_FLOAT_CODES)
        self.require(kind in kinds, f"{where} has the unknown kind {kind!r}; the kinds are {', '.join(kinds)}")
        allowed = (str,) if kind in ("buffer", "bytes") else (int, float) if kind in _FLOAT_CODES else (int,)
        invalid = f"{where} is not a valid {'hex string' if kind == 'bytes' else kind}"
        self.require(type(value) in allowed, invalid)
        if kind in ("buffer", "lds"):
            return Buffer(value) if kind == "buffer" else LdsPointer(value)
        try:
            return bytes.fromhex(value) if kind == "bytes" else scalar(kind, value)
        except (ValueError, OverflowError, struct.error):
            raise LaunchError(invalid, self.file) from None

    def output(self, name: str, entry: Any, arrays: dict[str, NDArray[Any]]) -> Output:
        valid = isinstance(entry, dict) and all(
            key in ("rtol", "atol") and type(value) in (int, float) and 0 <= value < 1e300
            for key, value in entry.items()
        )
        self.require(valid, f"the output {name!r} may have only rtol and atol, which are numbers from 0 up")
        self.require(name + _EXPECTED in arrays, f"the output {name!r} needs {name + _EXPECTED!r} in data.npz")
        return Output(arrays[name + _EXPECTED], float(entry.get("rtol", 0)), float(entry.get("atol", 0)))


def _read_arrays(path: Path) -> dict[str, NDArray[Any]]:
    """Reads each header and then plain bytes, so nothing is unpickled and no header decides what is allocated."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            if sum(member.file_size for member in members) > MAX_DATA_BYTES:
                raise LaunchError(f"the arrays exceed the limit of {MAX_DATA_BYTES} bytes", str(path))
            return {member.filename.removesuffix(".npy"): _read_array(archive, member, path) for member in members}
    except OSError as error:
        raise LaunchError(error.strerror or "not an intact .npz file", str(path)) from None
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, SyntaxError, TokenError, TypeError):
        raise LaunchError("not an intact .npz file", str(path)) from None


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: Path) -> NDArray[Any]:
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise zipfile.BadZipFile
    with archive.open(member) as stream:
        major, _ = np.lib.format.read_magic(stream)
        read_header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
        shape, by_column, dtype = read_header(stream)
        if dtype.kind not in "biuf" or dtype.itemsize > 8:
            raise LaunchError(f"{member.filename!r} holds {dtype}; a buffer holds integers or floats", str(path))
        array = np.frombuffer(stream.read(), dtype).reshape(shape, order="F" if by_column else "C")
    return array.astype(dtype.newbyteorder("<"), order="C")
