"""The command lines that build a project."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from random import Random

from differential.build import tool

from .project import Library, Packaging, Project
from .settings import Settings
from .units import Unit

PROGRAM = "program"
# The variable that holds the launcher, which is empty in the stock build.
LAUNCHER = "LAUNCHER"


@dataclass(frozen=True)
class Step:
    output: str
    # For the shell. It also suits a recipe of make, since its only `$` is that of `${LAUNCHER}`.
    line: str
    links_device_code: bool = False


@dataclass(frozen=True)
class Commands:
    """The steps of one list do not depend on each other."""

    compiles: list[Step]
    libraries: list[Step]
    program: Step

    @property
    def steps(self) -> list[Step]:
        return [*self.compiles, *self.libraries, self.program]


def compiler(settings: Settings) -> list[str]:
    # The clang of conda-forge looks for a system of its own.
    system = ["--target=x86_64-linux-gnu", "--sysroot=/", "--gcc-toolchain=/usr"] if settings.clang == 18 else []
    return [
        *[f"${{{LAUNCHER}}}", shlex.quote(tool(f"clang++-{settings.clang}")), "--no-default-config", *system],
        "--offload-new-driver" if settings.has_new_driver else "--no-offload-new-driver",
        *["-fgpu-rdc", "-nogpuinc", "-nogpulib", "-fPIC", "-fno-exceptions", "-Qunused-arguments"],
        settings.optimisation,
        *(["-flto"] if settings.has_host_lto else []),
        *(["-ffunction-sections", "-fdata-sections"] if settings.collects_sections else []),
        *(["--offload-compress"] if settings.compresses else []),
    ]


def gpu_options(gpus: tuple[str, ...]) -> list[str]:
    return [f"--offload-arch={gpu}" for gpu in gpus]


def compile_step(settings: Settings, unit: Unit) -> Step:
    output = f"{unit.stem}.o"
    options = [*gpu_options(settings.gpus), *settings.by_product_options.format(stem=unit.stem).split()]
    return Step(output, " ".join([*compiler(settings), *options, "-c", f"{unit.stem}.hip", "-o", output]))


def link_step(settings: Settings, arguments: list[str], output: str, is_final: bool) -> Step:
    options = ["--hip-link", "-no-hip-rt", "-nostdlib++", f"-fuse-ld={settings.host_linker}"]
    if is_final and settings.collects_sections:
        options.append("-Wl,--gc-sections")
        if settings.keeps_start_stop_sections:
            options.append("-Wl,-z,nostart-stop-gc")
    words = [*compiler(settings), *gpu_options(settings.linked_gpus), *options, *arguments, "-o", output]
    return Step(output, " ".join(words), links_device_code=True)


def library_step(rng: Random, settings: Settings, library: Library) -> Step:
    objects = [f"{unit.stem}.o" for unit in rng.sample(library.units, len(library.units))]
    archive = f"lib{library.name}.a"
    match library.packaging:
        case Packaging.ARCHIVE | Packaging.THIN_ARCHIVE:
            operation = "rcsD" if library.packaging is Packaging.ARCHIVE else "rcsDT"
            # GNU ar needs a plugin to index host bitcode.
            return Step(archive, shlex.join([tool("llvm-ar-22"), operation, archive, *objects]))
        case Packaging.SHARED:
            return link_step(settings, ["-shared", *objects], f"lib{library.name}.so", is_final=True)
        case Packaging.RELOCATABLE:
            return link_step(settings, ["-r", *objects], f"{library.name}.o", is_final=False)
        case Packaging.LINKED_ARCHIVE:
            return link_step(settings, ["--emit-static-lib", *objects], archive, is_final=False)


def mention(rng: Random, library: Library, file: str) -> str:
    """One of the ways in which a link can name a library."""
    if library.packaging is Packaging.RELOCATABLE:
        return file
    name = rng.choice((file, file, f"-l{library.name}", f"-l{library.name}", f"-l:{file}"))
    if library.packaging is Packaging.SHARED:
        return name
    forms = {
        name: 5,
        f"{name} {name}": 2,
        f"-Wl,--whole-archive {name} -Wl,--no-whole-archive": 2,
        f"-Wl,--start-group {name} -Wl,--end-group": 1,
        f"-Wl,{name}": 0.5,
    }
    return rng.choices(list(forms), weights=list(forms.values()))[0]


def choose_commands(rng: Random, settings: Settings, project: Project, runtime: Path) -> Commands:
    linked_sources = project.own_units if project.compiles_while_linking else []
    compiles = [compile_step(settings, unit) for unit in project.units if unit not in linked_sources]
    libraries = [library_step(rng, settings, library) for library in project.libraries]

    inputs = [unit.stem + (".hip" if unit in linked_sources else ".o") for unit in project.own_units]
    rng.shuffle(inputs)
    mentions = [mention(rng, library, step.output) for library, step in zip(project.libraries, libraries, strict=True)]
    # An archive before its user fails with some linkers, so libraries mostly come last and in order.
    for words in mentions:
        inputs.insert(rng.randint(0, len(inputs)) if rng.random() < 0.15 else len(inputs), words)
    program = link_step(settings, ["-L.", *inputs, shlex.quote(str(runtime))], PROGRAM, is_final=True)
    return Commands(compiles, libraries, program)
