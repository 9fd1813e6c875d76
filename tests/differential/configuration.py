"""Picks a seed's compiler, GPU and link options."""

from dataclasses import dataclass
from enum import Enum
from random import Random

from .gpus import GPUS, Gpu

# A work-group of this size can launch whatever registers its kernel takes.
USUAL_THREADS = 256


class Route(Enum):
    """How source files become a code object."""

    PLAIN = "plain"
    OBJECT_LINKING = "object-linking"
    FULL_LTO = "full-lto"
    THIN_LTO = "thin-lto"

    @property
    def is_lto(self) -> bool:
        return self in (Route.FULL_LTO, Route.THIN_LTO)


@dataclass(frozen=True)
class Configuration:
    route: Route
    clang: int
    gpu: Gpu
    optimisation: int
    code_object_version: int
    forces_wave64: bool
    visibility: str
    has_stack_sizes: bool
    folds_functions: bool
    collects_sections: bool
    has_version_script: bool

    @property
    def has_work_group_attribute(self) -> bool:
        """clang 19 accepts it only in OpenCL and HIP, so there one size is set for all functions."""
        return self.clang > 19

    def __str__(self) -> str:
        options = {
            "wave64": self.forces_wave64,
            "stack-sizes": self.has_stack_sizes,
            "icf": self.folds_functions,
            "gc-sections": self.collects_sections,
            "version-script": self.has_version_script,
        }
        chosen = "".join(f" {name}" for name, is_on in options.items() if is_on)
        return (
            f"clang-{self.clang} {self.route.value} {self.gpu.name} -O{self.optimisation} "
            f"v{self.code_object_version} {self.visibility}{chosen}"
        )


def choose(rng: Random) -> Configuration:
    route = rng.choices(list(Route), weights=[30, 48, 8, 14])[0]
    if route is Route.OBJECT_LINKING:
        clang = 23
    else:
        # lld 22 cannot read the bitcode of clang 23.
        clang = rng.choice([19, 22] if route.is_lto else [19, 22, 23])
    gpu = rng.choice([gpu for gpu in GPUS if gpu.first_clang <= clang])
    has_version_script = rng.random() < 0.3
    return Configuration(
        route=route,
        clang=clang,
        gpu=gpu,
        optimisation=rng.choice([0, 1, 2, 2, 3]),
        code_object_version=rng.choices([4, 5, 6], weights=[1, 5, 4])[0],
        forces_wave64=gpu.has_both_wave_sizes and rng.random() < 0.2,
        # A version script has nothing to hide unless symbols are visible.
        visibility="default" if has_version_script else rng.choice(["hidden", "hidden", "protected", "default"]),
        has_stack_sizes=rng.random() < (0.3 if route is Route.OBJECT_LINKING else 0.8),
        folds_functions=rng.random() < 0.25,
        collects_sections=rng.random() < 0.3,
        has_version_script=has_version_script,
    )
