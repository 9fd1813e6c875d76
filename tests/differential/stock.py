"""Compares a kernel with the one that the compiler's own link makes of the same objects."""

from dataclasses import dataclass

from .elf import Allocation
from .program import Bounds, LdsVariable

COMPARED = "kernels compared with stock's"
FEWER_WAVES = "kernels with fewer waves than stock's"
# At -O0 lld imports nothing, so a caller keeps its values above the 40 VGPRs that a callee in another file may change.
UNOPTIMISED = ", at -O0"
# LLVM aligns a variable for the widest access that fits in it.
WIDEST_LDS_ACCESS = 16


@dataclass(frozen=True)
class LinkedKernel:
    allocation: Allocation
    # As `kdlink check` works them out for either link. Its model is tested against the compiler's elsewhere.
    waves: int


def losses(ours: LinkedKernel, stock: LinkedKernel, bounds: Bounds, variables: list[LdsVariable]) -> dict[str, str]:
    """What no kernel may lose. `variables` are those that a layout may have to pad for it."""
    found = {}
    padding = sum(max(variable.alignment, WIDEST_LDS_ACCESS) - 1 for variable in variables)
    if ours.allocation.lds > stock.allocation.lds + padding:
        found["more-lds"] = f"has {ours.allocation.lds}, and stock's {stock.allocation.lds}"
    if bounds.fewest_waves and ours.waves < bounds.fewest_waves <= stock.waves:
        found["missed-waves"] = f"asks for {bounds.fewest_waves} and has {ours.waves}, and stock's {stock.waves}"
    if ours.allocation.has_dynamic_stack and not stock.allocation.has_dynamic_stack:
        found["new-dynamic-stack"] = f"stock's has a fixed stack of {stock.allocation.scratch}"
    return found
