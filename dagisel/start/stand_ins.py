"""Small stand-ins for `re`, `typing` and `functools`, which would take longer than compiling a small kernel.

Importing the three, compiling our regular expressions and making our named tuples cost about 15 ms. Each stand-in has
the few names that the compiler uses, and loads the real module for any other. They leave `sys.modules` before anyone
else's code is imported, so only dagisel's modules ever hold one.
"""

import _collections_abc
import _functools  # type: ignore[import-not-found, unused-ignore]
import _sre  # type: ignore[import-not-found, unused-ignore]
import marshal
import os
import sys
from _collections import _tuplegetter  # type: ignore[import-not-found, unused-ignore]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The programs of our regular expressions, which ahead.py writes as the package is built.
PATTERNS = os.path.join(os.path.dirname(__file__), f"patterns-{_sre.MAGIC}-{_sre.CODESIZE}.marshal")
FLAGS = {"IGNORECASE": 2, "MULTILINE": 8, "DOTALL": 16, "VERBOSE": 64, "ASCII": 256}
# These import none of the three, nor does a standard module whose name starts with an underscore.
_HARMLESS = "dagisel dagisel__mypyc bisect heapq importlib itertools math operator struct warnings".split()
_displaced: "dict[str, Any]" = {}


def _regular_expressions() -> "dict[str, Any]":
    with open(PATTERNS, "rb") as file:
        programs = marshal.loads(file.read())
    compiled: dict[Any, Any] = {}

    def compile(pattern: "Any", flags: int = 0) -> "Any":
        key = pattern, flags
        if key not in compiled:
            if key not in programs:
                return _real("re").compile(pattern, flags)
            compiled[key] = _sre.compile(pattern, *marshal.loads(programs[key]))
        return compiled[key]

    def searching(method: str) -> "Any":
        return lambda pattern, string, flags=0: getattr(compile(pattern, flags), method)(string)

    return {
        **FLAGS,
        **{method: searching(method) for method in ("match", "fullmatch", "search", "findall", "finditer")},
        "sub": lambda pattern, repl, string, count=0, flags=0: compile(pattern, flags).sub(repl, string, count),
        "compile": compile,
        "Pattern": type(compile("")),
        "Match": type(compile("").match("")),
    }


class _Annotation:
    """Nothing reads the compiler's annotations as it runs."""

    __slots__ = ()

    def __class_getitem__(cls, _: object) -> type:
        return cls


class _Fields(tuple[object, ...]):
    __slots__ = ()
    _fields: tuple[str, ...]
    _defaults: tuple[object, ...]

    def __new__(cls, *values: object, **named: object) -> "Any":
        """Puts the class's own constructor in its place. Most classes never need theirs."""
        fields = ", ".join(cls._fields)
        new = eval(f"lambda _cls, {fields}: _new(_cls, ({fields},))", {"_new": tuple.__new__})
        new.__defaults__ = cls._defaults
        cls.__new__ = staticmethod(new)  # type: ignore[method-assign]
        return new(cls, *values, **named)

    def _replace(self, **changes: object) -> "Any":
        return type(self)(**dict(zip(self._fields, self, strict=True), **changes))

    def _asdict(self) -> dict[str, object]:
        return dict(zip(self._fields, self, strict=True))

    def __getnewargs__(self) -> tuple[object, ...]:
        return tuple(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join([f'{name}={value!r}' for name, value in self._asdict().items()])})"


class _NamedTupleMeta(type):
    def __new__(cls, name: str, bases: tuple[type, ...], body: "dict[str, Any]") -> "Any":
        if not bases:
            return super().__new__(cls, name, bases, body)
        fields = tuple(body["__annotations__"])
        defaults = tuple([body[field] for field in fields if field in body])
        getters = {field: _tuplegetter(index, None) for index, field in enumerate(fields)}
        return type(name, (_Fields,), {**body, **getters, "__slots__": (), "_fields": fields, "_defaults": defaults})


def _typing() -> "dict[str, Any]":
    named_tuple = _NamedTupleMeta("NamedTuple", (), {})
    return {
        **dict.fromkeys(("Any", "ClassVar", "Final", "Generic", "Literal", "NoReturn", "Protocol"), _Annotation),
        "NamedTuple": named_tuple,
        "_NamedTuple": named_tuple,  # mypyc uses these two in its place
        "NamedTupleMeta": _NamedTupleMeta,
        "TYPE_CHECKING": False,
        "TypeVar": lambda *_, **__: _Annotation,
        "cast": lambda _, value: value,
    }


def _functools_() -> "dict[str, Any]":
    def lru_cache(maxsize: "Any" = 128, typed: bool = False) -> "Any":
        if callable(maxsize):  # it was used with no parentheses
            return lru_cache()(maxsize)
        return lambda function: _functools._lru_cache_wrapper(function, maxsize, typed, tuple)

    return {
        "cache": lru_cache(None),
        "lru_cache": lru_cache,
        "partial": _functools.partial,
        "reduce": _functools.reduce,
    }


class _Doorkeeper:
    """Is asked first about every import, and finds nothing."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        package = name.partition(".")[0]
        if package not in _HARMLESS and not (package[0] == "_" and package in sys.stdlib_module_names):
            _withdraw()


def _withdraw() -> None:
    for name, module in _displaced.items():
        del sys.modules[name]
        if module is not None:
            sys.modules[name] = module
    _displaced.clear()


def _real(name: str) -> "Any":
    _withdraw()
    return __import__(name)


def _stand_in(name: str, contents: "dict[str, Any]") -> "Any":
    def missing(attribute: str) -> object:
        if attribute.startswith("__"):  # the import system looks for some that no such module has
            raise AttributeError(attribute)
        return getattr(_real(name), attribute)

    module = type(sys)(name)
    vars(module).update(contents, __getattr__=missing)
    return module


def install() -> None:
    """Does nothing in a checkout, or in a Python that keeps annotations or regular expressions in another way."""
    if not os.path.exists(PATTERNS) or sys.version_info >= (3, 14):
        return
    modules = {
        "re": _stand_in("re", _regular_expressions()),
        "typing": _stand_in("typing", _typing()),
        "functools": _stand_in("functools", _functools_()),
        "collections.abc": _collections_abc,  # the same classes, without the package around them
    }
    _displaced.update({name: sys.modules.get(name) for name in modules})
    sys.modules.update(modules)
    sys.meta_path.insert(0, _Doorkeeper)
