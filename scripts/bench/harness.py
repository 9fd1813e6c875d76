"""What the benchmarks share: finding programs, and timing whole processes against each other."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
PREFIX = Path(os.environ.get("KDLINK_TOOLS", "/opt/kdlink-tools"))

Command = Sequence[str | Path]


class Cost(NamedTuple):
    seconds: float
    resident_bytes: float


def tool(name: str) -> str:
    found = shutil.which(name) or shutil.which(name, path=PREFIX / "clang-23/bin")
    return found or sys.exit(f"{name} is missing; run scripts/install-tools")


def kdlink() -> str:
    """The program in $KDLINK, or else a fresh release build."""
    if "KDLINK" in os.environ:
        return str(Path(os.environ["KDLINK"]).resolve())
    subprocess.run(["cargo", "build", "--release", "--quiet"], cwd=ROOT, check=True)
    return str(ROOT / "target/release/kdlink")


OBJECT_LINKING = ("-mllvm", "-amdgpu-enable-object-linking")


def compile_all(folder: Path, sources: dict[str, str], options: Sequence[str] = OBJECT_LINKING) -> list[str]:
    """Compiles C files, unless the folder has them from an earlier run. Gives the objects."""
    flags = ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx942", "-nogpulib", "-O2", *options]

    def compile_one(name: str) -> str:
        source, output = folder / f"{name}.c", folder / f"{name}.o"
        if not (output.exists() and source.read_text() == sources[name]):
            output.unlink(missing_ok=True)
            source.write_text(sources[name])
            subprocess.run([tool("clang-23"), *flags, "-c", source, "-o", output], check=True)
        return output.name

    folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(compile_one, sources))


def measure(command: Command, cwd: Path | None = None, exits: int = 0) -> Cost:
    """One run, which must exit with `exits` at most."""
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=cwd, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if not 0 <= process.returncode <= exits:
        sys.exit(f"exit code {process.returncode} from {' '.join(map(str, command))[:300]}")
    return Cost(seconds, usage.ru_maxrss * 1024)


def costs(commands: Sequence[Command], runs: int, cwd: Path | None = None, exits: int = 0) -> list[Cost]:
    """Each command's medians. They take turns, so that all meet the same noise."""
    rounds = [[measure(command, cwd, exits) for command in commands] for _ in range(runs)]
    return [Cost(*map(statistics.median, zip(*of_one))) for of_one in zip(*rounds)]


def medians(commands: Sequence[Command], runs: int, cwd: Path | None = None) -> list[float]:
    """The same, in seconds alone."""
    return [cost.seconds for cost in costs(commands, runs, cwd)]
