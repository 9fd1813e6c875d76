"""Turns what callers pass into the few types that the native module takes."""

import operator
import os
from collections.abc import Iterable, Mapping
from mmap import mmap
from typing import TypeAlias, TypedDict, get_type_hints

from ._errors import UsageError
from .types import Budget

Path: TypeAlias = str | os.PathLike[str]
# Any object with the buffer protocol works, but Python has a type for that only from 3.12.
Buffer: TypeAlias = bytes | bytearray | memoryview | mmap
Source: TypeAlias = Path | Buffer | Iterable[Path]
Names: TypeAlias = str | Iterable[str]


class PatchOrCheckOptions(TypedDict, total=False):
    """Each option is the command's flag of that name, whose definition checks its value."""

    targets: Names
    kernels: Names
    manifest: Path | None
    manifest_text: str | None
    deny: Names
    allow: Names
    budget: Budget | None
    stack_limit: int | None
    workgroup_size: int | None
    dynamic_lds: int | None
    jobs: int | None


class CheckOptions(PatchOrCheckOptions, total=False):
    baseline: Path | None
    write_baseline: Path | None


class PatchOptions(PatchOrCheckOptions, total=False):
    tighten: bool


# These flags are given once for each value, and so are singular.
_FLAG_NAMES = {"targets": "target", "kernels": "kernel"}


def as_flags(options: Mapping[str, object], known: type) -> list[str]:
    """`known` is the `TypedDict` that has the names and types of `options`."""
    kinds = get_type_hints(known)
    flags: list[str] = []
    for name, value in options.items():
        if name not in kinds and known is Budget:
            raise UsageError(f"a budget has no {name!r}; its keys are {', '.join(kinds)}")
        if name not in kinds:
            raise TypeError(f"there is no option {name!r}; the options are {', '.join(kinds)}")
        flag = "--" + _FLAG_NAMES.get(name, name).replace("_", "-")
        if value is None or (kinds[name] is bool and not value):
            continue
        if kinds[name] is bool:
            flags.append(flag)
        elif name == "budget" and isinstance(value, Mapping):
            flags += as_flags(value, Budget)
        else:
            flags += [f"{flag}={text}" for text in _texts(name, value, kinds[name])]
    return flags


def _texts(option: str, value: object, kind: object) -> list[str]:
    if kind == Path | None:
        return [_path(value)]
    if kind in (int, int | None):
        return [str(operator.index(value))]  # type: ignore[arg-type]
    # A string is iterable too, but nobody means its letters.
    texts = list(value) if kind == Names and isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if kind == Budget | None or not all(isinstance(text, str) for text in texts):
        expected = (
            "a dict" if kind == Budget | None else "a string or a list of strings" if kind == Names else "a string"
        )
        raise TypeError(f"{option} must be {expected}, not {type(value).__name__}")
    return [str(text) for text in texts]


def as_input(source: Source) -> bytes | list[str]:
    if isinstance(source, str | os.PathLike):
        return [_path(source)]
    contents = _contents(source)
    if contents is not None:
        return contents
    if not isinstance(source, Iterable):
        raise TypeError(f"expected a path, a list of paths or bytes, not {type(source).__name__}")
    paths = [_path(path) for path in source]
    if not paths:
        raise UsageError("the list of paths is empty")
    return paths


def as_bytes(data: Buffer) -> bytes:
    contents = _contents(data)
    if contents is None:
        raise TypeError(f"expected the contents of a file as bytes, not {type(data).__name__}")
    return contents


def _contents(value: object) -> bytes | None:
    if isinstance(value, bytes):
        return value
    try:
        view = memoryview(value)  # type: ignore[arg-type]
    except TypeError:
        return None
    # It is copied, since another thread could change it while the GIL is released.
    with view:
        return view.tobytes()


def _path(path: object) -> str:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"expected a path as str or os.PathLike, not {type(path).__name__}")
    return os.fsdecode(path)
