"""Check and correct the registers, stack and LDS that AMD GPU kernel descriptors ask for.

    report = kdlink.check("libapp.so")      # or bytes, or a list of paths
    corrected = kdlink.patch(code_object)   # bytes in, bytes out

A report is the data of `kdlink check --format json`, and `kdlink.types` describes it. Calls release
the GIL, and may be made from several threads and after a fork.
"""

from __future__ import annotations

import json
import warnings
from typing import TYPE_CHECKING, cast

from . import _native, types
from ._arguments import Buffer, CheckOptions, PatchOptions, Source, as_bytes, as_flags, as_input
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
from .types import Finding, Report, Severity

if TYPE_CHECKING:
    from typing_extensions import Unpack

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


def check(source: Source, /, **options: Unpack[CheckOptions]) -> Report:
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
        workgroup_size: The threads in a work-group at launch, for occupancy.
        dynamic_lds: The bytes of LDS that a launch adds, likewise.
        baseline: A file of known budget findings and warnings, which are left out unless they got worse.
        write_baseline: The file to record those findings in.
        jobs: How many threads to use; by default, up to one for each core.

    Raises:
        InputError: Nothing could be read, or the manifest is wrong.
        UsageError: The options make no sense, or select nothing.
        DoesNotLinkError: The inputs cannot make one program.
    """
    return _load(_native.check(as_input(source), as_flags(options, CheckOptions)))


def report(source: Source, /, **options: Unpack[CheckOptions]) -> Report:
    """Do what `check` does, and also list the `functions` of each code object."""
    return _load(_native.report(as_input(source), as_flags(options, CheckOptions)))


def patch(data: Buffer, /, **options: Unpack[PatchOptions]) -> bytes:
    """Give a copy of a linked code object, bundle or host library whose descriptors are right.

    Each warning about the program is issued as a `FindingWarning`, and each part that cannot be
    corrected, such as bitcode, as an `UnreadWarning`. With `tighten`, figures are also lowered where
    every fact below a kernel is exact. The other options are those of `check`, without baselines.

    Raises:
        RejectedError: No descriptor can make the program right, or `deny` or a budget forbids it.
        InputError: The data is damaged, unsupported or not linked, or the manifest is wrong.
        UsageError: The options make no sense, or select nothing.
    """
    corrected, text = _native.patch(as_bytes(data), as_flags(options, PatchOptions))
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
