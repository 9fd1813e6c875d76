"""Judges kdlink on a range of seeded programs. Exits with 1 if it fails on any, and with 2 if the test itself does."""

import argparse
import hashlib
import os
import pickle
import shutil
import subprocess
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from random import Random

from .build import build
from .configuration import Configuration, choose, choose_for_launcher
from .generator import Generator
from .hip_generator import HipGenerator
from .judge import Failure, Judge, Verdict
from .launcher import LauncherJudge
from .oracle import Truth, find_truth
from .program import Program
from .stock import COMPARED, FEWER_WAVES

PACKAGE = Path(__file__).resolve().parent
ROOT = PACKAGE.parents[1]
TEST_ERROR = "test-error"
SEEDS_LISTED = 12
JUDGING_MODULES = ("__init__", "judge", "launcher", "lds_layout", "stock", "sweep")
# Separate compiles may cost the odd kernel a wave. Their share means something only over many seeds.
FEWER_WAVES_LIMIT = 0.01
SEEDS_FOR_A_SHARE = 200


def kdlink() -> str:
    """The program in $KDLINK, or else a fresh release build."""
    if "KDLINK" in os.environ:
        return str(Path(os.environ["KDLINK"]).resolve())
    subprocess.run(["cargo", "build", "--release", "--quiet"], cwd=ROOT, check=True)
    return str(ROOT / "target/release/kdlink")


def cache_version() -> str:
    """Changes with any module that decides what the cache holds."""
    modules = sorted(path for path in PACKAGE.glob("*.py") if path.stem not in JUDGING_MODULES)
    return hashlib.sha256(b"".join(path.read_bytes() for path in modules)).hexdigest()[:12]


@dataclass(frozen=True)
class Sweep:
    kdlink: str
    cache: Path | None
    keep: Path | None
    uses_launcher: bool

    def prepare(self, seed: int, folder: Path, configuration: Configuration, program: Program) -> Truth:
        """Fills `folder` with the seed's files, from the cache if they are there."""
        entry = self.cache / str(seed) if self.cache else None
        if entry and (entry / "truth.pickle").exists():
            shutil.copytree(entry, folder, dirs_exist_ok=True)
            cached: Truth = pickle.loads((entry / "truth.pickle").read_bytes())
            return cached
        truth = find_truth(configuration, program, build(folder, configuration, program))
        if entry:
            shutil.copytree(folder, entry, dirs_exist_ok=True)
            # The entry counts only once it is whole, so an interrupted sweep leaves nothing broken.
            (entry / "truth.partial").write_bytes(pickle.dumps(truth))
            (entry / "truth.partial").rename(entry / "truth.pickle")
        return truth

    def judge(self, seed: int) -> tuple[Configuration, Verdict]:
        rng = Random(seed)
        configuration = choose_for_launcher(rng) if self.uses_launcher else choose(rng)
        program = (HipGenerator if self.uses_launcher else Generator)(rng, configuration).generate()
        with tempfile.TemporaryDirectory(prefix="kdlink-sweep-") as name:
            folder = Path(name)
            try:
                if self.uses_launcher:
                    verdict = LauncherJudge(self.kdlink, folder, configuration, program, rng).judge()
                else:
                    truth = self.prepare(seed, folder, configuration, program)
                    verdict = Judge(self.kdlink, folder, configuration, program, truth).judge()
            except Exception as error:  # noqa: BLE001 - One broken seed is reported, and must not end a long sweep.
                verdict = Verdict([Failure(TEST_ERROR, "the test", "-", f"{type(error).__name__}: {error}")])
            if self.keep and (verdict.failures or verdict.remarks):
                (folder / "commands").write_text("".join(f"{command}\n" for command in verdict.commands))
                shutil.copytree(folder, self.keep / str(seed), dirs_exist_ok=True)
        return configuration, verdict


def print_failures(seed: int, configuration: Configuration, failures: list[Failure]) -> None:
    """One line for each failure, with all the commands that show it."""
    commands = defaultdict(list)
    for failure in failures:
        commands[failure.subject, failure.kind, failure.detail].append(failure.command)
    for (subject, kind, detail), names in commands.items():
        print(f"seed {seed} ({configuration}): {subject}: {kind}: {detail} [{'; '.join(names)}]", flush=True)


def judge_waves(counts: Counter[str], seeds: int) -> bool:
    """Prints the share of kernels with fewer waves than stock's, and tells whether it fails the sweep."""
    if not counts[COMPARED]:
        return False
    share = counts[FEWER_WAVES] / counts[COMPARED]
    limit = f"{FEWER_WAVES_LIMIT:.0%} fails a sweep of {SEEDS_FOR_A_SHARE} seeds or more"
    print(f"{share:7.2%} of the compared optimised kernels have fewer waves than stock's; {limit}")
    return seeds >= SEEDS_FOR_A_SHARE and share >= FEWER_WAVES_LIMIT


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog="It tests $KDLINK, or else a fresh release build.")
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, help="how many seeds")
    parser.add_argument("--jobs", type=int, metavar="N", help="seeds at a time; one for each core by default")
    # What the launcher builds depends on kdlink, so none of it can be kept for the next sweep.
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--cc", action="store_true", help="build other programs, as HIP and through `kdlink cc`")
    either.add_argument("--cache", type=Path, metavar="DIR", help="keep builds here, so that a rerun only runs kdlink")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="copy each listed seed's files and commands here")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    seeds = range(arguments.first, arguments.first + arguments.count)
    sweep = Sweep(kdlink(), arguments.cache and arguments.cache / cache_version(), arguments.keep, arguments.cc)
    counts: Counter[str] = Counter()
    failing_seeds: dict[str, list[int]] = defaultdict(list)
    with ProcessPoolExecutor(arguments.jobs) as pool:
        for seed, (configuration, verdict) in zip(seeds, pool.map(sweep.judge, seeds), strict=True):
            print_failures(seed, configuration, verdict.failures + verdict.remarks)
            counts.update(verdict.counts)
            counts["seeds failed"] += bool(verdict.failures)
            for failure in verdict.failures:
                failing_seeds[failure.kind].append(seed)

    print(f"\n{len(seeds):7} seeds. A kernel counts once for each command that wrote it.")
    for name, count in sorted(counts.items()):
        print(f"{count:7} {name}")
    for kind, occurrences in sorted(failing_seeds.items()):
        distinct = sorted(set(occurrences))
        listed = " ".join(map(str, distinct[:SEEDS_LISTED])) + (" ..." if len(distinct) > SEEDS_LISTED else "")
        print(f"{len(occurrences):7} {kind}, in {len(distinct)} of the seeds: {listed}")
    loses_waves = judge_waves(counts, len(seeds))
    return 2 if TEST_ERROR in failing_seeds else int(bool(failing_seeds) or loses_waves)
