"""Builds a seed through `kdlink cc`, and holds the finished host binary against the oracle."""

import os
import re
import shlex
import subprocess
from pathlib import Path

from .build import MANIFEST, STOCK, Build, HarnessError, run, write_sources
from .configuration import Configuration
from .elf import Elf
from .hip import HOST_SOURCE, NEWEST_WITH_LTO, Hip, extract_device_code, read_objects, read_observed, write_observer
from .judge import TIMEOUT_SECONDS, Answer, Judge
from .oracle import Truth, find_truth
from .program import Program

BINARY = "binary"


def read_findings(stderr: str) -> list[dict[str, str | None]]:
    """The launcher has no JSON. A finding's first line has its severity, its rule, and any kernel that it is about.

    What lld says is left out. It excuses nothing, and is not said again for a module that comes from the cache.
    """
    return [
        {"severity": severity, "message": message, "rule": rule, "kernel": kernel}
        for severity, message, rule in re.findall(r"^(error|warning|note): (.*) \[([\w-]+)\]$", stderr, re.MULTILINE)
        if rule != "linker"
        for kernel in re.findall(r"\bkernel_\d+", message) or [None]
    ]


class LauncherJudge(Judge):
    """The truth is known only after the link, since kdlink has a say in what is compiled."""

    def __init__(self, kdlink: str, folder: Path, configuration: Configuration, program: Program) -> None:
        super().__init__(kdlink, folder, configuration, program, Truth({}, {}))
        assert configuration.launch
        self.launch = configuration.launch
        self.hip = Hip(configuration, self.launch, configuration.clang)
        self.binary = folder / BINARY

    def judge_commands(self) -> None:
        write_sources(self.folder, self.program)
        (self.folder / HOST_SOURCE).write_text("int main() {}\n")
        logs = {}
        for index, file in enumerate(self.program.files):
            if index in self.launch.stock_files:
                self.run_stock(self.hip.compile(file))
                continue
            answer = self.cc(f"cc -c {file.name}", self.hip.compile(file))
            if answer.exit_code:
                self.judge_refusal(answer)
                return
            logs[file.object_name] = answer.stderr

        answer = self.link("cc")
        if answer.exit_code:
            self.judge_refusal(answer)
            return
        linked = self.binary.read_bytes()
        self.verdict.counts[f"seeds linked in the mode {self.launch.mode}"] += 1
        self.verdict.counts["seeds with files merged"] += "files as a whole" in answer.stderr
        self.verdict.counts["seeds with a warm cache"] += any((self.folder / "cache").rglob("llvmcache-*"))
        self.verdict.counts.update({f"seeds warned of [{finding['rule']}]" for finding in answer.findings("warning")})
        self.judge_warm_link(answer, linked)
        build = self.observe(linked) if self.configuration.route.is_lto else read_objects(self.folder, logs)
        self.truth = find_truth(self.configuration, self.program, build)
        self.judge_binary(answer)

    def run_stock(self, command: list[str]) -> None:
        self.verdict.commands.append(shlex.join(command))
        run(self.folder, command)

    def cc(self, label: str, compiler_command: list[str], linker: Path | None = None) -> Answer:
        manifest = ["--manifest", MANIFEST] if self.program.manifest() else []
        command = [self.kdlink, "cc", "--mode", self.launch.mode, "--verbose", *manifest, *compiler_command]
        self.verdict.commands.append(shlex.join(["env", "KDLINK_CACHE_DIR=cache", *command]))
        settings = {"KDLINK_CACHE_DIR": str(self.folder / "cache"), "KDLINK_LINKER": str(linker or ""), "NO_COLOR": "1"}
        result = subprocess.run(
            command,
            cwd=self.folder,
            env=os.environ | settings,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
            check=False,
        )
        return Answer(label, result.returncode, {"findings": read_findings(result.stderr)}, result.stderr)

    def link(self, label: str, linker: Path | None = None) -> Answer:
        self.binary.unlink(missing_ok=True)
        return self.cc(label, self.hip.link(self.program, BINARY), linker)

    def judge_refusal(self, answer: Answer) -> None:
        if self.binary.exists():
            self.fail("left-output", answer, "-", "a failed link left its binary")
        if answer.exit_code not in (1, 2):
            self.fail("no-answer", answer, "-", answer.complaint())
        elif self.is_stock_lto_sound():
            self.fail("wrong-refusal", answer, "-", answer.complaint())
        else:
            self.verdict.counts["seeds refused where stock LTO fails too"] += 1

    def is_stock_lto_sound(self) -> bool:
        """A source that does not compile is the generator's fault, and so is no excuse."""
        stock, prefix = Hip(self.configuration, self.launch, min(self.configuration.clang, NEWEST_WITH_LTO)), "stock-"
        for file in self.program.files:
            self.run_stock(stock.compile(file, prefix))
        try:
            self.run_stock(stock.link(self.program, STOCK, prefix))
        except HarnessError:
            return False
        return self.ask("check of the stock link", ["check"], [STOCK]).exit_code == 0

    def judge_warm_link(self, cold: Answer, linked: bytes) -> None:
        warm = self.link("cc from the warm cache")
        if warm.exit_code:
            self.fail("warm-refusal", warm, "-", warm.complaint())
        elif self.binary.read_bytes() != linked:
            self.fail("warm-differs", warm, "-", "its binary is not that of the first link")
        elif warm.findings("warning") != cold.findings("warning"):
            self.fail("warm-differs", warm, "-", "its warnings are not those of the first link")

    def observe(self, linked: bytes) -> Build:
        """Links once more, with the script in place of lld. The same bytes show that it saw the same code."""
        answer = self.link("cc, observed", write_observer(self.folder, self.configuration, self.program))
        if answer.exit_code or self.binary.read_bytes() != linked:
            raise HarnessError(f"the observed link made another binary than the first: {answer.complaint()}")
        return read_observed(self.folder, self.configuration)

    def judge_binary(self, answer: Answer) -> None:
        allocations = Elf(extract_device_code(self.binary)).allocations(self.configuration.gpu)
        for kernel in (function.name for function in self.program.functions if function.is_kernel):
            if kernel in allocations:
                self.judge_shortage(answer, kernel, allocations[kernel], sees_lds=True)
                self.judge_excess(answer, kernel, allocations[kernel], tightens=True)
            else:
                self.fail("missing-kernel", answer, kernel, "it has no descriptor or no note entry")
        self.judge_check(answer, self.binary)
