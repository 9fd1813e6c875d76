"""Turns what callers pass into the few types that the native module takes."""

import operator
import os
from collections.abc import Iterable
from dataclasses import dataclass
from mmap import mmap
from typing import TypeAlias

from ._errors import UsageError
from .types import Budget

Path: TypeAlias = str | os.PathLike[str]
# Any object with the buffer protocol works, but Python has a type for that only from 3.12.
Buffer: TypeAlias = bytes | bytearray | memoryview | mmap
Source: TypeAlias = Path | Buffer | Iterable[Path]
Names: TypeAlias = str | Iterable[str]

_LARGEST_FIGURE = 2**32 - 1
_MOST_JOBS = 2**16 - 1


@dataclass(frozen=True)
class Settings:
    """The native module reads these attributes by name."""

    targets: list[str]
    kernels: list[str]
    manifest: str | None
    manifest_text: str | None
    deny: list[str]
    allow: list[str]
    stack_limit: int | None
    jobs: int | None
    tighten: bool
    max_vgprs: int | None
    max_sgprs: int | None
    max_scratch: int | None
    max_lds: int | None
    max_spills: int | None
    min_occupancy: int | None


def settings(
    targets: Names,
    kernels: Names,
    manifest: Path | None,
    manifest_text: str | None,
    deny: Names,
    allow: Names,
    budget: Budget | None,
    stack_limit: int | None,
    jobs: int | None,
    *,
    tighten: bool = False,
) -> Settings:
    if not isinstance(manifest_text, str | None):
        raise TypeError(f"manifest_text must be a string, not {type(manifest_text).__name__}")
    budget = budget or {}
    for key in budget:
        if key not in Budget.__annotations__:
            raise UsageError(f"a budget has no {key!r}; its keys are {', '.join(Budget.__annotations__)}")
    return Settings(
        targets=_names("targets", targets),
        kernels=_names("kernels", kernels),
        manifest=None if manifest is None else _path(manifest),
        manifest_text=manifest_text,
        deny=_names("deny", deny),
        allow=_names("allow", allow),
        stack_limit=_number("stack_limit", stack_limit),
        jobs=_number("jobs", jobs, least=1, most=_MOST_JOBS),
        tighten=bool(tighten),
        max_vgprs=_number("max_vgprs", budget.get("max_vgprs")),
        max_sgprs=_number("max_sgprs", budget.get("max_sgprs")),
        max_scratch=_number("max_scratch", budget.get("max_scratch")),
        max_lds=_number("max_lds", budget.get("max_lds")),
        max_spills=_number("max_spills", budget.get("max_spills")),
        min_occupancy=_number("min_occupancy", budget.get("min_occupancy")),
    )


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


def _names(option: str, given: Names) -> list[str]:
    # A string is iterable too, but nobody means its letters.
    names = [given] if isinstance(given, str) else list(given)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"{option} must be a string or a list of strings")
    return names


def _number(option: str, given: int | None, least: int = 0, most: int = _LARGEST_FIGURE) -> int | None:
    if given is None:
        return None
    number = operator.index(given)
    if not least <= number <= most:
        raise UsageError(f"{option} must be from {least} to {most}, not {number}")
    return number
