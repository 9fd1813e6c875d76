"""What the benchmarks share: finding programs, and timing whole processes against each other."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PREFIX = Path(os.environ.get("KDLINK_TOOLS", "/opt/kdlink-tools"))


def tool(name):
    found = shutil.which(name) or shutil.which(name, path=PREFIX / "clang-23/bin")
    return found or sys.exit(f"{name} is missing; run scripts/install-tools")


def kdlink():
    """The program in $KDLINK, or else a fresh release build."""
    if "KDLINK" in os.environ:
        return str(Path(os.environ["KDLINK"]).resolve())
    subprocess.run(["cargo", "build", "--release", "--quiet"], cwd=ROOT, check=True)
    return str(ROOT / "target/release/kdlink")


def measure(command, cwd=None):
    """Seconds and peak resident bytes of one run, which must succeed."""
    start = time.perf_counter()
    process = subprocess.Popen([str(word) for word in command], cwd=cwd, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        sys.exit(f"{command[0]} exited with {process.returncode}")
    return seconds, usage.ru_maxrss * 1024


def medians(commands, runs, cwd=None):
    """Each command's median seconds. They take turns, so that all meet the same noise."""
    rounds = [[measure(command, cwd)[0] for command in commands] for _ in range(runs)]
    return [statistics.median(times) for times in zip(*rounds)]
