"""The shape of a report, which is that of `--format json`. Later versions may add keys.

A key that is left out when it is empty or false is declared in a base class with `total=False`,
because Python 3.10 has no `NotRequired`.
"""

from typing import Literal, TypeAlias, TypedDict

Severity: TypeAlias = Literal["error", "warning", "note"]


class Budget(TypedDict, total=False):
    """Limits on every selected kernel. A kernel that breaks one gets an `over-budget` error."""

    max_vgprs: int
    max_sgprs: int
    max_scratch: int
    max_lds: int
    max_spills: int
    max_vgpr_spills: int
    max_sgpr_spills: int
    min_occupancy: int


class Resources(TypedDict):
    """A kernel's registers, its bytes of stack per lane, and its bytes of LDS per work-group."""

    vgprs: int
    agprs: int
    sgprs: int
    scratch: int
    dynamic_stack: bool
    lds: int


class Exactness(TypedDict):
    """Which figures are exact. The others are lower bounds."""

    vgprs: bool
    agprs: bool
    sgprs: bool
    scratch: bool


class Attribution(TypedDict):
    """The function that sets each figure, or the source that it comes from."""

    vgprs: str | None
    agprs: str | None
    sgprs: str | None
    scratch: str | None


# `from` is a keyword, so this cannot be written as a class.
Change = TypedDict("Change", {"field": str, "from": int, "to": int})


class Spills(TypedDict):
    """The registers that a kernel itself spills."""

    vgprs: int
    sgprs: int


class CalleeSpills(Spills):
    """The most that any one callee spills, and the callee that spills the most."""

    function: str


class _OptionalInKernel(TypedDict, total=False):
    workgroup_size: int
    dynamic_lds: int
    callee_spills: CalleeSpills
    hidden_arguments: list[str]
    unbounded_by: str
    recurses: bool
    changes: list[Change]


class Kernel(_OptionalInKernel):
    """A kernel, with what its descriptor gives and what it and its callees need."""

    name: str
    occupancy: int
    limited_by: str
    wave_size: int
    max_workgroup_size: int
    uses_dynamic_lds: bool
    spills: Spills | None
    allocated: Resources
    required: Resources
    exact: Exactness
    set_by: Attribution


class Own(TypedDict):
    """A function's figures without its callees."""

    vgprs: int
    agprs: int
    sgprs: int
    frame: int


class _OptionalInFunction(TypedDict, total=False):
    object: str


class Function(_OptionalInFunction):
    """A defined function, which may be a kernel."""

    name: str
    own: Own
    exact: Exactness
    source: Attribution
    stack: int
    calls: list[str]
    calls_indirectly: bool
    address_taken: bool
    kernel: bool
    code_size: int


class Location(TypedDict):
    """A line of source code."""

    file: str
    line: int


class _OptionalInFinding(TypedDict, total=False):
    location: Location
    object: str
    denied: bool


class Finding(_OptionalInFinding):
    """Something wrong with a program, or worth knowing. Rules are stable, but wording may change."""

    rule: str
    severity: Severity
    kernel: str | None
    message: str


class _OptionalInCodeObject(TypedDict, total=False):
    origin: str
    counts_callee_spills: bool
    functions: list[Function]


class CodeObject(_OptionalInCodeObject):
    """One program for one GPU."""

    path: str
    target: str
    target_id: str
    kernels: list[Kernel]
    cycles: list[list[str]]
    findings: list[Finding]


class Unread(TypedDict):
    """An input, or a part of one, that is not in the report."""

    path: str
    message: str


class _OptionalInReport(TypedDict, total=False):
    failures: list[Unread]
    skipped: list[Unread]


class Report(_OptionalInReport):
    """What `check` or `report` found."""

    schema: int
    code_objects: list[CodeObject]
