"""Compiles a program, links it with stock lld, and keeps what the tools say about it."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .configuration import USUAL_THREADS, Configuration, Route
from .program import Program

STOCK = "stock"
MANIFEST = "manifest.yaml"
VERSION_SCRIPT = "exports"

# By this pass of the back end, inlining is over, and variadic calls and constructors are lowered.
PRINT_IR = ["-mllvm", "-print-before=amdgpu-lower-module-lds"]
# The pass that lays frames out has a hyphen in its name from LLVM 23 on.
FRAME_REMARKS = "prolog-?epilog"


class HarnessError(Exception):
    """The test itself failed, so the seed says nothing about kdlink."""


@dataclass(frozen=True)
class Unit:
    """One run of the back end: a source file, or an LTO module."""

    native_object: Path
    # The optimised IR, followed by the remarks.
    log: str
    disassembly: str


@dataclass(frozen=True)
class Build:
    # In the order of the link.
    units: list[Unit]
    # The compiler's assembly for at least those functions that index vectors.
    listing: str


def tool(name: str) -> str:
    prefix = Path(os.environ.get("KDLINK_TOOLS", "/opt/kdlink-tools"))
    from_conda_forge = os.pathsep.join(str(prefix / f"clang-{version}/bin") for version in (23, 18))
    found = shutil.which(name) or shutil.which(name, path=from_conda_forge)
    if not found:
        raise HarnessError(f"{name} is missing; run scripts/install-tools")
    return found


def run(folder: Path, command: list[str]) -> str:
    """Runs a tool that must succeed, and returns both its streams as one."""
    result = subprocess.run(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
    )
    if result.returncode:
        reason = re.search(r"^.*(error|ERROR).*$", result.stdout, re.MULTILINE)
        raise HarnessError(f"{Path(command[0]).name} exited with {result.returncode}: {reason[0] if reason else ''}")
    return result.stdout


def compiler(configuration: Configuration) -> list[str]:
    route = configuration.route
    work_group_size = f"amdgpu-flat-work-group-size=1,{USUAL_THREADS}"
    options = {
        "-mwavefrontsize64": configuration.forces_wave64,
        "-fstack-size-section": configuration.has_stack_sizes,
        "-ffunction-sections -fdata-sections": configuration.folds_functions or configuration.collects_sections,
        "-mllvm -amdgpu-enable-object-linking": route is Route.OBJECT_LINKING,
        f"-Xclang -default-function-attr -Xclang {work_group_size}": not configuration.has_work_group_attribute,
        "-flto=full": route is Route.FULL_LTO,
        "-flto=thin": route is Route.THIN_LTO,
    }
    return [
        tool(f"clang-{configuration.clang}"),
        "--target=amdgcn-amd-amdhsa",
        f"-mcpu={configuration.gpu.name}",
        f"-O{configuration.optimisation}",
        f"-mcode-object-version={configuration.code_object_version}",
        f"-fvisibility={configuration.visibility}",
        *["-nogpulib", "-w", "-fno-rtti", "-fno-exceptions", "-fno-caret-diagnostics", "-fno-crash-diagnostics"],
        *(word for words, is_on in options.items() if is_on for word in words.split()),
    ]


def linker_options(configuration: Configuration) -> list[str]:
    """What both the stock link and kdlink's are given."""
    is_lto = configuration.route.is_lto
    options = {
        "--threads=1": True,
        "--icf=all": configuration.folds_functions,
        "--gc-sections": configuration.collects_sections,
        f"--version-script={VERSION_SCRIPT}": configuration.has_version_script,
        f"--lto-O{configuration.optimisation}": is_lto,
        "--plugin-opt=-stack-size-section": is_lto and configuration.has_stack_sizes,
        # The driver passes this too. Without it, the wrappers that LTO makes for variadic functions are wave32.
        "--plugin-opt=-mattr=+wavefrontsize64": is_lto and configuration.forces_wave64,
    }
    return [option for option, is_on in options.items() if is_on]


def write_sources(folder: Path, program: Program) -> None:
    for index, file in enumerate(program.files):
        (folder / file.name).write_text(program.source(index))
    if manifest := program.manifest():
        (folder / MANIFEST).write_text(manifest)
    (folder / VERSION_SCRIPT).write_text("{ global: kernel_*; amdgcn.device.*; local: *; };\n")


def disassemble(folder: Path, logs: dict[str, str]) -> list[Unit]:
    """Makes a unit of each native object and its log."""
    text = run(folder, [tool("llvm-objdump-22"), "--disassemble", *logs])
    parts = re.split(r"^\S+:\tfile format .*$", text, flags=re.MULTILINE)[1:]
    return [Unit(folder / name, log, part) for (name, log), part in zip(logs.items(), parts, strict=True)]


def build(folder: Path, configuration: Configuration, program: Program) -> Build:
    """Leaves the sources and objects in `folder`, and the stock link where lld can make one."""
    write_sources(folder, program)
    clang = compiler(configuration)
    lld = [tool("ld.lld-22"), "-shared", "--no-undefined", f"--plugin-opt=mcpu={configuration.gpu.name}"]
    lld += linker_options(configuration) + [file.object_name for file in program.files]
    if configuration.route.is_lto:
        run(folder, [*clang, "-c", *(file.name for file in program.files)])
        return link_bitcode(folder, lld, program)

    verbose_clang = [*clang, *PRINT_IR, f"-Rpass-analysis={FRAME_REMARKS}", "-c"]
    logs = {file.object_name: run(folder, [*verbose_clang, file.name]) for file in program.files}
    listings = [
        run(folder, [*clang, "-S", "-o", "-", program.files[index].name])
        for index in set(program.indexing_functions.values())
    ]
    try:
        run(folder, [*lld, "-o", STOCK])
    except HarnessError:
        # lld rejects the LDS symbols that object linking leaves to the linker.
        if configuration.route is not Route.OBJECT_LINKING or not program.lds:
            raise
    return Build(disassemble(folder, logs), "".join(listings))


def link_bitcode(folder: Path, lld: list[str], program: Program) -> Build:
    """Under LTO the back end runs in lld. With one thread, each module's remarks follow its IR."""
    remarks = ["-mllvm", f"-pass-remarks-analysis={FRAME_REMARKS}"]
    text = run(folder, [*lld, *PRINT_IR, *remarks, "--save-temps", "-o", STOCK])
    logs = {}
    # Full LTO prints its module twice, and the later print replaces the earlier.
    for log in text.split("; ModuleID = '")[1:]:
        module = log[: log.index("'")]
        logs[f"{STOCK}.lto.o" if module == "ld-temp.o" else f"{STOCK}.lto.{module}"] = log
    for bitcode in folder.glob("*.bc"):
        bitcode.unlink()
    if program.indexing_functions:
        run(folder, [*lld, "--lto-emit-asm", "-o", "listing"])
    listing = "".join(path.read_text() for path in sorted(folder.glob("listing*")))
    return Build(disassemble(folder, logs), listing)
