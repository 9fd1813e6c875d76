"""Builds a program as HIP, and sees what is compiled on the way.

`kdlink cc` writes its decisions into each module, so no stock link has the same code. The oracle therefore reads the
very compilations that kdlink asks for. In the mode `object` the compiler prints them. In the
others a script stands in for lld: it runs each command once with printing on, and then as it was given.
"""

import re
import shlex
from pathlib import Path

from .build import FRAME_REMARKS, PRINT_IR, Build, HarnessError, Unit, disassemble, run, tool
from .configuration import Configuration, Launch
from .elf import STT_FUNC, Elf
from .program import File, Program

HOST_SOURCE = "main.cpp"
OBSERVER = "observer/ld.lld"
# The start of an ELF file for AMD's HSA.
DEVICE_ELF = b"\x7fELF\x02\x01\x01\x40"
PRINT_FRAMES = ["-mllvm", f"-pass-remarks-analysis={FRAME_REMARKS}"]
# There is no lld 23 here, so this clang's LTO is what a build with clang 23 is compared with.
NEWEST_WITH_LTO = 22


def host_compiler(clang: int) -> list[str]:
    """`clang++` for this machine. The clang 23 of conda-forge has a sysroot of its own, and no lld or offload tools."""
    llvm_22 = Path(tool("ld.lld-22")).resolve().parent
    foreign = ["--target=x86_64-linux-gnu", "--sysroot=/", "--gcc-toolchain=/usr", f"-B{llvm_22}"]
    return [tool(f"clang-{clang}"), "--no-default-config", "--driver-mode=g++", *(foreign if clang == 23 else [])]


class Hip:
    """The commands of one compiler, with no launcher in front. They need no HIP headers or libraries."""

    def __init__(self, configuration: Configuration, launch: Launch, clang: int) -> None:
        self.configuration = configuration
        self.launch = launch
        self.driver = [
            *host_compiler(clang),
            *["-fgpu-rdc", "-nogpulib", "-fPIC", "-w", "-fno-crash-diagnostics"],
            "--offload-new-driver" if launch.has_new_driver else "--no-offload-new-driver",
            f"--offload-arch={configuration.gpu.name}",
            f"-O{configuration.optimisation}",
            f"-mcode-object-version={configuration.code_object_version}",
            *(["-mwavefrontsize64"] if configuration.forces_wave64 else []),
        ]

    def compile(self, file: File, prefix: str = "") -> list[str]:
        options = ["-nogpuinc", "-fno-rtti", "-fno-exceptions", "-fno-caret-diagnostics"]
        if not self.configuration.route.is_lto:
            options += ["-Xarch_device", f"-mllvm={PRINT_IR[1]}", "-Xarch_device", f"-Rpass-analysis={FRAME_REMARKS}"]
        return [*self.driver, *options, "-x", "hip", "-c", file.name, "-o", prefix + file.object_name]

    def link(self, program: Program, output: str, prefix: str = "") -> list[str]:
        # The binary is never run, so its calls to the HIP runtime may stay unresolved.
        host = ["-shared"] if self.launch.is_shared_library else [HOST_SOURCE, "-Wl,--unresolved-symbols=ignore-all"]
        device = ["-Xoffload-linker", "--icf=all"] if self.configuration.folds_functions else []
        objects = [prefix + file.object_name for file in program.files]
        return [*self.driver, "--hip-link", "-no-hip-rt", *objects, *host, *device, "-o", output]


def extract_device_code(host_file: Path) -> Path:
    """Copies out the one device ELF file in a host file. What follows it comes too, and disturbs no reader."""
    data = host_file.read_bytes()
    if data.count(DEVICE_ELF) != 1:
        raise HarnessError(f"{host_file.name} holds {data.count(DEVICE_ELF)} device ELF files")
    path = host_file.with_name(f"{host_file.name}.device")
    path.write_bytes(data[data.index(DEVICE_ELF) :])
    return path


def write_observer(folder: Path, configuration: Configuration, program: Program) -> Path:
    """Each run of the script leaves its files in a numbered folder under `observed`."""
    lld = shlex.quote(tool(f"ld.lld-{configuration.clang}"))
    again = f'{lld} "$@" --threads=1 --thinlto-cache-dir='
    printing = shlex.join([*PRINT_IR, *PRINT_FRAMES, "--save-temps"])
    listing = f'{again} --lto-emit-asm --lto-obj-path="$run/listing" -o "$run/assembly" >"$run/asm-log" 2>&1'
    observed = folder / "observed"
    lines = [
        "#!/bin/sh",
        f"observed={shlex.quote(str(observed))}",
        'run="$observed/$(ls "$observed" | wc -l)"',
        'mkdir "$run"',
        'for word; do case $word in @*) cat "${word#@}" ;; *) echo "$word" ;; esac; done >"$run/arguments"',
        f'{again} {printing} --lto-obj-path="$run/unit" -o "$run/image" >"$run/log" 2>&1',
        listing if program.indexing_functions else "",
        f'exec {lld} "$@"',
    ]
    observed.mkdir()
    script = folder / OBSERVER
    script.parent.mkdir()
    script.write_text("\n".join(lines) + "\n")
    script.chmod(0o755)
    return script


def read_objects(folder: Path, logs: dict[str, str]) -> Build:
    """The mode `object`. `logs` has what the compiler printed for each host object."""
    return Build(disassemble(folder, {extract_device_code(folder / name).name: log for name, log in logs.items()}), "")


def read_observed(folder: Path, configuration: Configuration) -> Build:
    """The last run of lld that compiled anything is the one that kdlink went on with."""
    runs = [path for path in (folder / "observed").iterdir() if any(path.glob("unit*"))]
    if not runs:
        raise HarnessError("no run of lld compiled anything")
    last = max(runs, key=lambda path: int(path.name))
    listing = "".join(path.read_text() for path in sorted(last.glob("listing*")))
    objects = sorted(last.glob("unit*"), key=lambda path: int(path.name.removeprefix("unit") or 0))
    is_partitioned = len(list(last.glob("image.*.precodegen.bc"))) > 1
    units = read_partitions(last, objects, configuration) if is_partitioned else read_modules(last, objects)
    return Build(units, listing)


def function_names(native_object: Path) -> set[str]:
    if not native_object.stat().st_size:
        return set()
    return {symbol.name for symbol in Elf(native_object).defined_symbols() if symbol.kind == STT_FUNC}


def read_modules(run_folder: Path, objects: list[Path]) -> list[Unit]:
    """With one thread, each module's remarks follow its IR. They name the functions of its object."""
    parts = (run_folder / "log").read_text().split("; ModuleID = '")[1:]
    logs = {frozenset(re.findall(r"stack bytes in function '(.+?)'", part)): part for part in parts}
    return disassemble(
        run_folder, {path.name: logs[frozenset(names)] for path in objects if (names := function_names(path))}
    )


def read_partitions(run_folder: Path, objects: list[Path], configuration: Configuration) -> list[Unit]:
    """lld prints partitions all at once, whatever its threads. So llc compiles each again, to the same code."""
    levels = re.findall(r"--lto-CGO(\d)", (run_folder / "arguments").read_text())
    llc = [tool(f"llc-{configuration.clang}"), f"-mcpu={configuration.gpu.name}", f"-O{(levels or ['2'])[-1]}"]
    llc += ["-filetype=obj", "-relocation-model=pic", "-function-sections", PRINT_IR[1], PRINT_FRAMES[1]]
    logs = {}
    for path in filter(function_names, objects):
        task = path.name.removeprefix("unit") or "0"
        logs[path.name] = run(run_folder, [*llc, f"image.{task}.5.precodegen.bc", "-o", f"again{task}"])
        if Elf(run_folder / f"again{task}").code() != Elf(path).code():
            raise HarnessError(f"llc compiled partition {task} to other code than lld")
    return disassemble(run_folder, logs)
