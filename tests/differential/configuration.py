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


MODES = {Route.THIN_LTO: "thin", Route.FULL_LTO: "lto", Route.OBJECT_LINKING: "object"}


@dataclass(frozen=True)
class Launch:
    """How a program is built as HIP, with `kdlink cc` in front of the compiler."""

    mode: str
    has_new_driver: bool
    is_shared_library: bool

    def __str__(self) -> str:
        driver = "new" if self.has_new_driver else "old"
        return f"cc-{self.mode} {driver}-driver {'library' if self.is_shared_library else 'program'}"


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
    launch: Launch | None = None

    @property
    def has_work_group_attribute(self) -> bool:
        """clang 19 accepts it only in OpenCL and HIP, so there one size is set for all functions."""
        return self.clang > 19 or self.launch is not None

    @property
    def shares_lds(self) -> bool:
        """Whether several files may use one LDS variable."""
        return self.route in (Route.OBJECT_LINKING, Route.FULL_LTO) or self.launch is not None

    @property
    def is_linked_by_compiler(self) -> bool:
        """The new driver of clang 19 does LTO in its wrapper, so `kdlink cc` only checks the result."""
        return self.launch is not None and self.launch.has_new_driver and self.clang == 19

    def loses_frames(self, is_linked_by_kdlink: bool) -> bool:
        """lld drops the frame of a function that it folds, so that only that function's object still has it."""
        return self.folds_functions and (self.route.is_lto or not is_linked_by_kdlink)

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
            f"clang-{self.clang} {self.launch or self.route.value} {self.gpu.name} -O{self.optimisation} "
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


def choose_for_launcher(rng: Random) -> Configuration:
    route = rng.choices(list(MODES), weights=[74, 12, 14])[0]
    clang = rng.choice([19, 22, 22]) if route.is_lto else 23
    gpu = rng.choice([gpu for gpu in GPUS if gpu.first_clang <= clang])
    return Configuration(
        route=route,
        clang=clang,
        gpu=gpu,
        optimisation=rng.choice([0, 1, 2, 2, 3, 3]),
        code_object_version=rng.choices([4, 5, 6], weights=[1, 5, 4])[0],
        forces_wave64=gpu.has_both_wave_sizes and rng.random() < 0.2,
        visibility="hidden",
        has_stack_sizes=False,
        folds_functions=rng.random() < 0.2,
        collects_sections=False,
        has_version_script=False,
        launch=Launch(
            mode=MODES[route],
            # The new driver of clang 19 leaves kdlink little to do.
            has_new_driver=rng.random() < (0.15 if clang == 19 else 0.5),
            is_shared_library=rng.random() < 0.5,
        ),
    )
