"""Picks a seed's compiler, offload driver, mode and options."""

from dataclasses import dataclass
from enum import StrEnum
from itertools import product
from random import Random

# Any six seeds in a row have every compiler with each offload driver.
COMPILERS_AND_DRIVERS = list(product((22, 19, 18), (False, True)))
GPUS = ("gfx90a", "gfx942", "gfx1100", "gfx908:xnack-")

DEPENDENCY_OPTIONS = ("", "-MD", "-MMD", "-MMD -MP", "-MD -MT {stem}.o -MF {stem}.deps")
OTHER_BY_PRODUCTS = (
    "-g",
    "-g -gsplit-dwarf",
    "-fstack-usage",
    "-save-temps",
    "-fsave-optimization-record",
    "--serialize-diagnostics {stem}.dia",
)


class Mode(StrEnum):
    THIN = "thin"
    LTO = "lto"


class Runner(StrEnum):
    SHELL = "sh"
    # make 4.3 closes its jobserver's pipe for an ordinary recipe, and leaves it open for one that starts with `+`.
    MAKE = "make"
    RECURSIVE_MAKE = "make+"


@dataclass(frozen=True)
class Settings:
    clang: int
    has_new_driver: bool
    mode: Mode
    runner: Runner
    gpus: tuple[str, ...]
    # The objects may have code for more GPUs than the links ask for.
    linked_gpus: tuple[str, ...]
    optimisation: str
    host_linker: str
    has_host_lto: bool
    collects_sections: bool
    # lld otherwise collects the section in which the new driver lists what to register.
    keeps_start_stop_sections: bool
    compresses: bool
    # `{stem}` stands for the source's name without its extension.
    by_product_options: str

    def __str__(self) -> str:
        flags = {"-flto": self.has_host_lto, "--gc-sections": self.collects_sections, "compressed": self.compresses}
        driver = "new driver" if self.has_new_driver else "old driver"
        words = [f"clang {self.clang}", driver, self.mode, self.runner, self.optimisation, self.host_linker]
        return ", ".join([*words, *(name for name, is_set in flags.items() if is_set)])


def choose_settings(seed: int, rng: Random) -> Settings:
    clang, has_new_driver = COMPILERS_AND_DRIVERS[seed % len(COMPILERS_AND_DRIVERS)]
    gpus = tuple(rng.sample(GPUS, rng.choice((1, 1, 2))))
    # With the old driver, stock itself fails most links of host bitcode.
    has_host_lto = rng.random() < (0.25 if has_new_driver else 0.06)
    by_products = [rng.choice(DEPENDENCY_OPTIONS), rng.choice(OTHER_BY_PRODUCTS) if rng.random() < 0.5 else ""]
    # The other linkers need a plugin for LTO, which conda-forge's clang lacks.
    host_linker = "lld" if has_host_lto else rng.choice(("bfd", "gold", "lld"))
    return Settings(
        clang=clang,
        has_new_driver=has_new_driver,
        mode=rng.choice((Mode.THIN, Mode.THIN, Mode.LTO)),
        runner=rng.choice(list(Runner)),
        gpus=gpus,
        linked_gpus=gpus[:1] if rng.random() < 0.2 else gpus,
        optimisation=rng.choice(("-O0", "-O1", "-O2", "-O2", "-O3", "-Os")),
        host_linker=host_linker,
        has_host_lto=has_host_lto,
        collects_sections=rng.random() < 0.3,
        keeps_start_stop_sections=host_linker == "lld" and rng.random() < 0.6,
        # The new driver of clang 19 passes the flag for compression on to the host's linker.
        compresses=rng.random() < 0.25 and (clang, has_new_driver) != (19, True),
        by_product_options=" ".join(by_products),
    )
