"""Makes a seed's files, and sorts them into libraries and a program."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from random import Random

from .settings import Settings
from .units import HEADERS, Feature, Mistake, Source, Unit

HOOKS = range(2)


class Packaging(StrEnum):
    ARCHIVE = "archive"
    THIN_ARCHIVE = "thin archive"
    SHARED = "-shared"
    RELOCATABLE = "-r"
    LINKED_ARCHIVE = "--emit-static-lib"

    @property
    def links_device_code(self) -> bool:
        return self not in (Packaging.ARCHIVE, Packaging.THIN_ARCHIVE)


@dataclass(frozen=True)
class Library:
    name: str
    packaging: Packaging
    units: list[Unit]


@dataclass(frozen=True)
class Project:
    # The program's own files. The first has `main`.
    own_units: list[Unit]
    libraries: list[Library]
    # Whether the command that links the program also compiles its own files.
    compiles_while_linking: bool

    @property
    def units(self) -> list[Unit]:
        return [*self.own_units, *(unit for library in self.libraries for unit in library.units)]

    def write_sources(self, folder: Path) -> None:
        folder.mkdir()
        for name, text in (HEADERS | {f"{unit.stem}.hip": Source(unit).text() for unit in self.units}).items():
            (folder / name).write_text(text)

    def device_links(self) -> list[list[Unit]]:
        """The groups of files whose device code is linked together. The program's comes first."""
        archived = [unit for it in self.libraries if not it.packaging.links_device_code for unit in it.units]
        return [self.own_units + archived, *(it.units for it in self.libraries if it.packaging.links_device_code)]


def choose_project(rng: Random, settings: Settings) -> Project:
    numbers = iter(range(256))

    def new_units(count: int) -> list[Unit]:
        return [Unit(next(numbers), choose_features(rng, settings)) for _ in range(count)]

    own_units = new_units(rng.randint(1, 2))
    own_units[0].has_main = True
    usable = [packaging for packaging in Packaging if stock_can_link(settings, packaging)]
    weights = [6 if packaging is Packaging.ARCHIVE else 2 for packaging in usable]
    packagings = rng.choices(usable, weights, k=rng.choice((0, 1, 1, 1, 2, 2)))
    libraries = [
        Library(f"part{index}", packaging, new_units(rng.randint(1, 2) if len(packagings) > 1 else rng.randint(2, 3)))
        for index, packaging in enumerate(packagings)
    ]
    if not libraries:
        own_units += new_units(2)
    project = Project(own_units, libraries, compiles_while_linking=rng.random() < 0.15)

    for index, units in enumerate(project.device_links()):
        connect(rng, units)
        # The host links all groups together, and takes only one strong definition of a hook.
        add_hooks(rng, units, may_be_strong=index == 0)
    for library in libraries:
        if library.packaging.links_device_code:
            own_units[0].host_callees.append(library.units[0].number)
    if rng.random() < 0.06:
        rng.choice(project.units[1:]).mistake = rng.choice(list(Mistake))
    return project


def stock_can_link(settings: Settings, packaging: Packaging) -> bool:
    """A seed that fails with stock compares little, so the combinations that always fail are left out."""
    if packaging in (Packaging.RELOCATABLE, Packaging.LINKED_ARCHIVE):
        # clang 18 gives every fat binary the same symbol, so a program can have only one.
        return settings.clang > 18
    # Under -flto the old driver's object is a bundle, which no host linker takes from an archive.
    return packaging is Packaging.SHARED or settings.has_new_driver or not settings.has_host_lto


def choose_features(rng: Random, settings: Settings) -> set[Feature]:
    features = {feature for feature in Feature if rng.random() < (0.1 if feature is Feature.LDS else 0.3)}
    # Before clang 20, the new driver cannot register a managed variable.
    if settings.has_new_driver and settings.clang < 20:
        features.discard(Feature.MANAGED_VARIABLE)
    return features


def connect(rng: Random, units: list[Unit]) -> None:
    """Each later file is needed by the host, by the device, by both or by neither, which matters in an archive."""
    for index, callee in enumerate(units[1:], start=1):
        caller = rng.choice(units[:index])
        for callees in (caller.host_callees, caller.device_callees):
            if rng.random() < 0.55:
                callees.append(callee.number)


def add_hooks(rng: Random, units: list[Unit], may_be_strong: bool) -> None:
    for hook in HOOKS:
        definers = [unit for unit in units if rng.random() < 0.6]
        if not definers:
            continue
        strong = rng.choice(definers) if may_be_strong and rng.random() < 0.5 else None
        for unit in definers:
            (unit.strong_hooks if unit is strong else unit.weak_hooks).append(hook)
        for unit in units:
            if rng.random() < 0.6:
                unit.called_hooks.append(hook)
