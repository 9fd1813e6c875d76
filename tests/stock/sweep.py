"""Builds a range of seeded projects with and without `kdlink cc`, and compares the results.

Exits with 1 if they differ for any seed, and with 2 if the test itself fails.
"""

import argparse
import shutil
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from random import Random

from differential.build import run, tool
from differential.sweep import ROOT, SEEDS_LISTED, TEST_ERROR, kdlink

from .build import Builder
from .commands import choose_commands
from .compare import Comparison, Difference, Verdict
from .project import choose_project
from .settings import Settings, choose_settings


@dataclass(frozen=True)
class Sweep:
    kdlink: str
    # The mock HIP runtime, which prints what a program registers.
    runtime: Path
    keep: Path | None

    def judge(self, seed: int) -> tuple[Settings, Verdict]:
        rng = Random(seed)
        settings = choose_settings(seed, rng)
        with tempfile.TemporaryDirectory(prefix="kdlink-stock-") as name:
            folder = Path(name)
            try:
                verdict = self.build_and_compare(rng, settings, folder)
            except Exception as error:  # noqa: BLE001 - One broken seed is reported, and must not end a long sweep.
                verdict = Verdict([Difference(TEST_ERROR, "the test", f"{type(error).__name__}: {error}")])
            if self.keep and verdict.differences:
                shutil.copytree(folder, self.keep / str(seed), dirs_exist_ok=True)
        return settings, verdict

    def build_and_compare(self, rng: Random, settings: Settings, folder: Path) -> Verdict:
        project = choose_project(rng, settings)
        commands = choose_commands(rng, settings, project, self.runtime)
        project.write_sources(folder / "sources")
        builds = []
        for name, launcher in (("stock", ""), ("kdlink", f"{self.kdlink} cc --mode {settings.mode}")):
            # clang hashes a source's path into its object, so both builds run in a folder of one name.
            builder = Builder(folder / "build", settings.runner, launcher, folder / "cache")
            builds.append(builder.build(folder / "sources", commands))
            builder.folder.rename(folder / name)
        return Comparison(settings, project, *builds).judge(commands)


def build_runtime(folder: Path) -> Path:
    source = ROOT / "tests/support/hip/runtime.c"
    run(folder, [tool("gcc"), "-shared", "-fPIC", str(source), "-o", "runtime.so"])
    return folder / "runtime.so"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog="It tests $KDLINK, or else a fresh release build.")
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, help="how many seeds")
    parser.add_argument("--jobs", type=int, metavar="N", help="seeds at a time; one for each core by default")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="copy both builds of each failing seed here")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    seeds = range(arguments.first, arguments.first + arguments.count)
    counts: Counter[str] = Counter()
    failing_seeds: dict[str, set[int]] = defaultdict(set)
    with tempfile.TemporaryDirectory(prefix="kdlink-runtime-") as folder, ProcessPoolExecutor(arguments.jobs) as pool:
        sweep = Sweep(kdlink(), build_runtime(Path(folder)), arguments.keep)
        for seed, (settings, verdict) in zip(seeds, pool.map(sweep.judge, seeds), strict=True):
            counts.update(verdict.counts)
            counts["seeds failed"] += bool(verdict.differences)
            for difference in verdict.differences:
                print(
                    f"seed {seed} ({settings}): {difference.subject}: {difference.kind}: {difference.detail}",
                    flush=True,
                )
                failing_seeds[difference.kind].add(seed)

    print(f"\n{len(seeds):7} seeds")
    for name, count in sorted(counts.items()):
        print(f"{count:7} {name}")
    for kind, failing in sorted(failing_seeds.items()):
        listed = " ".join(map(str, sorted(failing)[:SEEDS_LISTED])) + (" ..." if len(failing) > SEEDS_LISTED else "")
        print(f"{len(failing):7} seeds differ in {kind}: {listed}")
    return 2 if TEST_ERROR in failing_seeds else int(bool(failing_seeds))
