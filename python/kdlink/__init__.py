"""Check and correct the registers, stack and LDS that AMD GPU kernel descriptors ask for.

    report = kdlink.check("libapp.so")      # or bytes, or a list of paths
    corrected = kdlink.patch(code_object)   # bytes in, bytes out

A report is the data of `kdlink check --format json`, and `kdlink.types` describes it. Calls release
the GIL, and may be made from several threads and after a fork.
"""

import json
import warnings
from typing import cast

from . import _native, types
from ._arguments import Buffer, Names, Path, Source, as_bytes, as_input, settings
from ._errors import (
    DoesNotLinkError,
    Error,
    FindingWarning,
    InputError,
    KdlinkWarning,
    RejectedError,
    UnreadWarning,
    UsageError,
)
from .types import Budget, Finding, Report, Severity

__all__ = [
    "DoesNotLinkError",
    "Error",
    "FindingWarning",
    "InputError",
    "KdlinkWarning",
    "RejectedError",
    "UnreadWarning",
    "UsageError",
    "__version__",
    "check",
    "findings",
    "patch",
    "report",
    "types",
]

__version__: str = _native.__version__


def check(
    source: Source,
    /,
    *,
    targets: Names = (),
    kernels: Names = (),
    manifest: Path | None = None,
    manifest_text: str | None = None,
    deny: Names = (),
    allow: Names = (),
    budget: Budget | None = None,
    stack_limit: int | None = None,
    jobs: int | None = None,
) -> Report:
    """Audit kernels for under-allocation, hardware limits, recursion and budgets.

    A program that is wrong raises nothing: see `findings(report, "error")`. If only some inputs
    cannot be read, each is in the report's `failures` and gives an `UnreadWarning`.

    Args:
        source: A file or folder, a list of them, or the contents of a file. Objects in a list make
            one program. `bytes` are always contents, never a path.
        targets: Only code for these GPUs, such as "gfx942" or "gfx90a:xnack+".
        kernels: Only these kernels, each a symbol, a demangled name or a glob.
        manifest: The path of a YAML manifest with what no tool can know.
        manifest_text: The same as text, for a caller that has no file.
        deny: Rules whose findings are errors. "warnings" stands for every warning.
        allow: Rules whose findings are dropped.
        budget: Limits for every selected kernel, such as `{"min_occupancy": 4}`.
        stack_limit: The bytes that the runtime gives a kernel with a dynamic stack; 1024 by default.
        jobs: How many threads to use; by default, up to one for each core.

    Raises:
        InputError: Nothing could be read, or the manifest is wrong.
        UsageError: The options make no sense, or select nothing.
        DoesNotLinkError: The inputs cannot make one program.
    """
    chosen = settings(targets, kernels, manifest, manifest_text, deny, allow, budget, stack_limit, jobs)
    return _load(_native.check(as_input(source), chosen))


def report(
    source: Source,
    /,
    *,
    targets: Names = (),
    kernels: Names = (),
    manifest: Path | None = None,
    manifest_text: str | None = None,
    deny: Names = (),
    allow: Names = (),
    budget: Budget | None = None,
    stack_limit: int | None = None,
    jobs: int | None = None,
) -> Report:
    """Do what `check` does, and also list the `functions` of each code object."""
    chosen = settings(targets, kernels, manifest, manifest_text, deny, allow, budget, stack_limit, jobs)
    return _load(_native.report(as_input(source), chosen))


def patch(
    data: Buffer,
    /,
    *,
    targets: Names = (),
    kernels: Names = (),
    manifest: Path | None = None,
    manifest_text: str | None = None,
    deny: Names = (),
    allow: Names = (),
    budget: Budget | None = None,
    stack_limit: int | None = None,
    jobs: int | None = None,
    tighten: bool = False,
) -> bytes:
    """Give a copy of a linked code object, bundle or host library whose descriptors are right.

    Each warning about the program is issued as a `FindingWarning`, and each part that cannot be
    corrected, such as bitcode, as an `UnreadWarning`. With `tighten`, figures are also lowered where
    every fact below a kernel is exact. The other options are those of `check`.

    Raises:
        RejectedError: No descriptor can make the program right, or `deny` or a budget forbids it.
        InputError: The data is damaged, unsupported or not linked, or the manifest is wrong.
        UsageError: The options make no sense, or select nothing.
    """
    chosen = settings(
        targets, kernels, manifest, manifest_text, deny, allow, budget, stack_limit, jobs, tighten=tighten
    )
    corrected, text = _native.patch(as_bytes(data), chosen)
    result = _load(text)
    for finding in findings(result, "warning"):
        warnings.warn(FindingWarning(finding), stacklevel=2)
    for part in result.get("skipped", []):
        warnings.warn(f"skipped {part['path']}: {part['message']}", UnreadWarning, stacklevel=2)
    return corrected


def findings(report: Report, severity: Severity | None = None) -> list[Finding]:
    """List the findings of all the code objects in a report, or only those of one severity."""
    # A misspelt severity would match nothing, and so let a wrong program through a gate.
    if severity not in (None, "error", "warning", "note"):
        raise UsageError(f"a severity is 'error', 'warning' or 'note', not {severity!r}")
    return [
        finding
        for code_object in report["code_objects"]
        for finding in code_object["findings"]
        if severity in (None, finding["severity"])
    ]


def _load(text: str) -> Report:
    loaded = cast(Report, json.loads(text))
    # The command exits with 2 for these. A caller who looks only at findings would miss them.
    for failure in loaded.get("failures", []):
        warnings.warn(f"{failure['path']}: {failure['message']}", UnreadWarning, stacklevel=3)
    return loaded
