"""Finds the faults among the LDS addresses that one kernel's machine code uses."""

from itertools import combinations
from math import inf
from typing import NamedTuple

from .machine_code import LdsUse
from .program import LdsVariable


class Place(NamedTuple):
    variable: LdsVariable
    start: int

    @property
    def end(self) -> float:
        """Dynamic LDS goes on for as long as the launch says."""
        return self.start + self.variable.size if self.variable.size else inf

    def __str__(self) -> str:
        return f"{self.variable.name} ({self.variable.size or 'dynamic'} bytes at {self.start})"


def layout_faults(variables: list[LdsVariable], uses: set[LdsUse], fixed_size: int) -> dict[str, str]:
    """`variables` are those that the kernel reaches, and `fixed_size` is what its descriptor gives it."""
    faults = {}
    places = []
    for variable in variables:
        addresses = {use.address for use in uses if use.tag == variable.tag}
        if not addresses:
            faults["lost-lds"] = f"no code that it reaches uses {variable.name}"
        places += [Place(variable, address) for address in sorted(each for each in addresses if each is not None)]
    for place in places:
        if place.start + place.variable.size > fixed_size:
            faults["lds-past-end"] = f"{place} lies past its {fixed_size} bytes"
        if place.start % place.variable.alignment:
            faults["misaligned-lds"] = f"{place} needs an alignment of {place.variable.alignment}"
    for one, other in combinations(places, 2):
        if one.variable.tag == other.variable.tag:
            if one.start != other.start:
                faults["lds-at-two-addresses"] = f"{one} is also {other}"
        elif one.start < other.end and other.start < one.end:
            faults["overlapping-lds"] = f"{one} overlaps {other}"
    return faults
