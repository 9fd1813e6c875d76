"""Runs a project's commands in a folder, and keeps all that can be seen of the result."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from differential.build import run, tool

from .commands import LAUNCHER, PROGRAM, Commands, Step
from .device_code import CodeObject, read_host_file
from .settings import Runner

# The folder for the scripts, and for each step's exit code and messages.
RECORDS = "records"
SECONDS_FOR_A_STAGE = 300


@dataclass(frozen=True)
class Outcome:
    code: int
    printed: str


@dataclass(frozen=True)
class Binary:
    code_objects: list[CodeObject]
    # The kernels for which the host code has a stub, of those with C names.
    host_kernels: set[str]


@dataclass(frozen=True)
class Build:
    # By each step's output.
    outcomes: dict[str, Outcome]
    # Every file that is there after the compiles.
    compiled_files: dict[str, bytes]
    final_names: list[str]
    binaries: dict[str, Binary]
    # The program prints what it registers, launches and copies, and the host's winner of each hook.
    program_run: Outcome | None


class Builder:
    def __init__(self, folder: Path, runner: Runner, launcher: str, cache: Path) -> None:
        self.folder = folder
        self.runner = runner
        # The caller's jobserver and settings for kdlink would change what a seed does.
        inherited = {name: os.environ[name] for name in ("PATH", "TMPDIR") if name in os.environ}
        self.environment = {**inherited, LAUNCHER: launcher, "KDLINK_CACHE_DIR": str(cache), "LD_LIBRARY_PATH": "."}

    def build(self, sources: Path, commands: Commands) -> Build:
        # Before clang 20 the new driver hashes a source's inode into its object, so the builds share their sources.
        shutil.copytree(sources, self.folder, copy_function=os.link)
        (self.folder / RECORDS).mkdir()

        outcomes = self.run_stage("1-compile", commands.compiles)
        # A compile that fails has no object for its dependency file to describe. Which half got to write one is chance.
        for failed in (name for name, outcome in outcomes.items() if outcome.code):
            (self.folder / failed).with_suffix(".d").unlink(missing_ok=True)
        compiled_files = {path.name: path.read_bytes() for path in self.folder.iterdir() if path.is_file()}
        outcomes |= self.run_stage("2-libraries", commands.libraries)
        outcomes |= self.run_stage("3-program", [commands.program])

        linked = [step.output for step in commands.steps if step.links_device_code and not outcomes[step.output].code]
        return Build(
            outcomes,
            compiled_files,
            final_names=sorted(path.name for path in self.folder.iterdir()),
            binaries={name: self.read_binary(name) for name in linked},
            program_run=self.execute([f"./{PROGRAM}"]) if PROGRAM in linked else None,
        )

    def run_stage(self, name: str, steps: list[Step]) -> dict[str, Outcome]:
        """Runs every step, also after one has failed."""
        records = {step.output: f"{RECORDS}/{step.output}" for step in steps}
        lines = [
            f"{step.line} >{records[step.output]}.log 2>&1; echo $? >{records[step.output]}.code" for step in steps
        ]
        if self.runner is Runner.SHELL:
            script, command = "".join(f"{line}\n" for line in lines), ["sh"]
        else:
            prefix = "+" if self.runner is Runner.RECURSIVE_MAKE else ""
            recipes = [line.replace("$?", "$$?") for line in lines]
            script = "all:\n" + "".join(f"all: {n}\n{n}:\n\t{prefix}{recipe}\n" for n, recipe in enumerate(recipes))
            command = [tool("make"), "-j2", "-f"]
        (self.folder / RECORDS / name).write_text(script)
        self.execute([*command, f"{RECORDS}/{name}"])
        return {
            output: Outcome(
                int((self.folder / f"{record}.code").read_text()),
                (self.folder / f"{record}.log").read_text(errors="replace"),
            )
            for output, record in records.items()
        }

    def execute(self, command: list[str]) -> Outcome:
        result = subprocess.run(
            command,
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=SECONDS_FOR_A_STAGE,
            check=False,
        )
        return Outcome(result.returncode, result.stdout.decode(errors="replace"))

    def read_binary(self, name: str) -> Binary:
        symbols = run(self.folder, [tool("llvm-nm-22"), "--defined-only", name])
        return Binary(read_host_file(self.folder / name), set(re.findall(r"__device_stub__(kernel\d+)", symbols)))
