"""Builds a seed through `kdlink cc`, edits it, and holds the last binary against the oracle and the stock link."""

import os
import re
import shlex
import subprocess
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

from .build import MANIFEST, STOCK, HarnessError, run
from .configuration import Configuration
from .edits import Edit, edit
from .elf import Allocation, Elf
from .hip import HOST_SOURCE, NEWEST_WITH_LTO, Hip, extract_device_code, read_objects, read_observed, write_observer
from .judge import TIMEOUT_SECONDS, Answer, Failure, Judge
from .lds_layout import layout_faults
from .machine_code import read_machine_code
from .oracle import Truth, find_truth
from .program import Program
from .stock import COMPARED, FEWER_WAVES, UNOPTIMISED, LinkedKernel, losses

BINARY = "binary"
WARM_CACHE, COLD_CACHE = "cache", "cold-cache"
MOST_EDITS = 3
# The stack that HIP gives a kernel with the dynamic-stack flag, unless its fixed size is larger.
RUNTIME_STACK = 1024


class Refusal(Exception):
    """`kdlink cc` failed, so there is no binary to judge."""

    def __init__(self, answer: Answer) -> None:
        self.answer = answer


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


def is_short_of_lds(finding: dict[str, Any]) -> bool:
    """clang 19 misses LDS below a pointer. `check` cannot prove such a call, and only warns."""
    return "uses LDS that the kernel was not given" in finding["message"]


def read_route(link: Answer) -> str:
    """How `--verbose` says that a link was made, without the names and figures that differ between seeds."""
    if re.search(r"linked \d+ modules file by file", link.stderr):
        return "file by file"
    if re.search(r"linked \d+ compiled objects", link.stderr):
        return "of compiled objects"
    if whole := re.search(r"as a whole \(.*?\), (since .*)", link.stderr):
        return "as a whole, " + re.sub(r"`.*?`|\b\d+\b", "_", whole[1])
    if compilers := re.search(r"the compiler made this link, (since .*)", link.stderr):
        return f"by the compiler, {compilers[1]}"
    raise HarnessError(f"{link.command} did not say how it linked")


class LauncherJudge(Judge):
    """The truth is known only after the link, since kdlink has a say in what is compiled."""

    def __init__(self, kdlink: str, folder: Path, configuration: Configuration, program: Program, rng: Random) -> None:
        super().__init__(kdlink, folder, configuration, program, Truth({}, {}))
        assert configuration.launch
        self.launch = configuration.launch
        self.rng = rng
        self.hip = Hip(configuration, self.launch, configuration.clang)
        self.binary = folder / BINARY
        # What the compiler printed for each object.
        self.logs: dict[str, str] = {}

    def judge_commands(self) -> None:
        (self.folder / HOST_SOURCE).write_text("int main() {}\n")
        if manifest := self.program.manifest():
            (self.folder / MANIFEST).write_text(manifest)
        try:
            first = self.build("cc")
            if self.configuration.is_linked_by_compiler:
                self.judge_compilers_link(first)
            elif self.configuration.route.is_lto:
                self.judge_bitcode_link(self.edit_and_link())
            else:
                self.truth = find_truth(self.configuration, self.program, read_objects(self.folder, self.logs))
                self.judge_binary(first)
        except Refusal as refusal:
            self.judge_refusal(refusal.answer)

    # Building.

    def cc(self, label: str, compiler_command: list[str], cache: str, linker: Path | None = None) -> Answer:
        manifest = ["--manifest", MANIFEST] if self.program.manifest() else []
        command = [self.kdlink, "cc", "--mode", self.launch.mode, "--verbose", *manifest, *compiler_command]
        self.verdict.commands.append(shlex.join(["env", f"KDLINK_CACHE_DIR={cache}", *command]))
        settings = {"KDLINK_CACHE_DIR": str(self.folder / cache), "KDLINK_LINKER": str(linker or ""), "NO_COLOR": "1"}
        result = subprocess.run(
            command,
            cwd=self.folder,
            env=os.environ | settings,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
            check=False,
        )
        answer = Answer(label, result.returncode, {"findings": read_findings(result.stderr)}, result.stderr)
        if answer.exit_code:
            raise Refusal(answer)
        return answer

    def build(self, label: str) -> Answer:
        """Compiles the files that have changed, and links. Each version of a source stays, for the kept commands."""
        self.binary.unlink(missing_ok=True)
        for index, file in enumerate(self.program.files):
            path, text = self.folder / file.name, self.program.source(index)
            if not path.exists() or path.read_text() != text:
                version = f"{file.name}.{len(self.verdict.commands)}"
                (self.folder / version).write_text(text)
                path.write_text(text)
                self.verdict.commands.append(shlex.join(["cp", version, file.name]))
                self.logs[file.object_name] = self.cc(f"cc -c {file.name}", self.hip.compile(file), WARM_CACHE).stderr
        return self.cc(label, self.hip.link(self.program, BINARY), WARM_CACHE)

    def edit_and_link(self) -> Answer:
        """Links after each of a series of edits, and gives the last link."""
        for _ in range(self.rng.randint(1, MOST_EDITS)):
            kind = edit(self.rng, self.program)
            answer = self.build(f"cc after an edit to {kind.value}")
            self.verdict.counts[f"edits to {kind.value}"] += 1
            if kind is Edit.HOST_LINE and re.search(r"file by file: [1-9]|as a whole \(compiled\)", answer.stderr):
                self.fail("needless-compile", answer, "-", "it compiled device code again")
        return answer

    def link_stock(self) -> Answer | None:
        """Gives what `check` says of the compiler's own link, if there is one.

        A source that does not compile is the generator's fault, and so is no excuse.
        """
        stock, prefix = self.hip, ""
        if not self.configuration.route.is_lto:
            stock, prefix = Hip(self.configuration, self.launch, NEWEST_WITH_LTO), "stock-"
            for file in self.program.files:
                self.run_stock(stock.compile(file, prefix))
        try:
            self.run_stock(stock.link(self.program, STOCK, prefix))
        except HarnessError:
            return None
        return self.ask("check of the stock link", ["check"], [STOCK])

    def run_stock(self, command: list[str]) -> None:
        self.verdict.commands.append(shlex.join(command))
        run(self.folder, command)

    def allocations(self, host_file: str) -> dict[str, Allocation]:
        return Elf(extract_device_code(self.folder / host_file)).allocations(self.configuration.gpu)

    # Judging.

    def judge_refusal(self, answer: Answer) -> None:
        if self.binary.exists():
            self.fail("left-output", answer, "-", "a failed link left its binary")
        if answer.exit_code not in (1, 2):
            self.fail("no-answer", answer, "-", answer.complaint())
        elif self.configuration.route.is_lto and answer.command.startswith("cc -c"):
            raise HarnessError(f"{answer.command} failed in the stock compiler: {answer.complaint()}")
        elif (
            (stock := self.link_stock())
            and not stock.exit_code
            and not any(map(is_short_of_lds, stock.findings("warning")))
        ):
            self.fail("wrong-refusal", answer, "-", answer.complaint())
        else:
            self.verdict.counts["seeds refused where stock LTO fails too"] += 1

    def judge_compilers_link(self, answer: Answer) -> None:
        self.verdict.counts[f"links {read_route(answer)}"] += 1
        stock = self.link_stock()
        if not stock or self.binary.read_bytes() != (self.folder / STOCK).read_bytes():
            self.fail("not-stock", answer, "-", "its binary is not that of the compiler's own link")
        elif stock.exit_code:
            self.fail("unchecked", answer, "-", f"it passed what `check` refuses with {stock.complaint()}")

    def judge_bitcode_link(self, warm: Answer) -> None:
        """Links the same objects from an empty cache. That link is the one that the oracle watches."""
        from_warm_cache = self.binary.replace(self.folder / "warm-binary").read_bytes()
        observer = write_observer(self.folder, self.configuration, self.program)
        cold = self.cc("cc from an empty cache", self.hip.link(self.program, BINARY), COLD_CACHE, observer)
        if self.binary.read_bytes() != from_warm_cache:
            self.fail("warm-differs", warm, "-", "its binary is not that of a cold link")
        elif warm.findings("warning") != cold.findings("warning"):
            self.fail("warm-differs", warm, "-", "its warnings are not those of a cold link")
        self.truth = find_truth(self.configuration, self.program, read_observed(self.folder, self.configuration))
        self.judge_against_stock(cold, self.judge_binary(cold))

    def judge_binary(self, answer: Answer) -> Answer:
        """Gives what `check` says of it."""
        route = read_route(answer)
        self.verdict.counts[f"links {route}"] += 1
        self.verdict.counts.update({f"seeds warned of [{finding['rule']}]" for finding in answer.findings("warning")})
        is_whole = route.startswith("as a whole")
        allocations = self.allocations(BINARY)
        for kernel in self.program.kernels:
            if given := allocations.get(kernel.name):
                # A whole compile keeps the compiler's descriptor where the runtime's stack is enough.
                # So does a recursion, whose copies of one function the link may fold into a shorter cycle.
                may_be_left = is_whole or self.truth.kernels[kernel.name].recurses
                is_left_to_runtime = may_be_left and given.has_dynamic_stack and given.scratch < RUNTIME_STACK
                at_launch = replace(given, scratch=RUNTIME_STACK) if is_left_to_runtime else given
                self.judge_shortage(answer, kernel.name, at_launch, sees_lds=True)
                # kdlink takes back only the guesses that splitting caused. A whole compile makes these others too.
                caps_waves = kernel.bounds is not None and kernel.bounds.most_waves is not None
                keeps_guess = is_whole or caps_waves or self.truth.kernels[kernel.name].recurses
                self.judge_excess(answer, kernel.name, given, tightens=not keeps_guess)
            else:
                self.fail("missing-kernel", answer, kernel.name, "it has no descriptor or no note entry")
        self.judge_lds_addresses(answer, allocations)
        return self.judge_check(answer, self.binary)

    def judge_lds_addresses(self, answer: Answer, allocations: dict[str, Allocation]) -> None:
        needs = {kernel: need for kernel in allocations if (need := self.truth.kernels[kernel]).lds_variables}
        if not needs:
            return
        code = read_machine_code(extract_device_code(self.binary))
        for kernel, need in needs.items():
            targets = {target for each in need.functions for target in self.truth.functions[each].pointer_callees}
            entries = {kernel, *(target.symbol for target in targets)}
            uses = code.lds_uses(entries, {function.symbol for function in need.functions})
            variables = [self.program.lds[name] for name in sorted(need.lds_variables)]
            for kind, detail in layout_faults(variables, uses, allocations[kernel].lds).items():
                self.fail(kind, answer, kernel, detail)
            self.verdict.counts.update(
                "LDS addresses loaded at run time, and not judged" if use.address is None else "LDS addresses judged"
                for use in uses
            )

    def linked_kernels(self, host_file: str, check: Answer) -> dict[str, LinkedKernel]:
        allocations = self.allocations(host_file)
        waves = {kernel["name"]: kernel["occupancy"] for kernel in check.report["kernels"]}
        return {name: LinkedKernel(allocation, waves[name]) for name, allocation in allocations.items()}

    def judge_against_stock(self, answer: Answer, check: Answer) -> None:
        counts = self.verdict.counts
        stock_check = self.link_stock()
        if not stock_check:
            counts["seeds that only kdlink links"] += 1
            return
        our_kernels, stock_kernels = self.linked_kernels(BINARY, check), self.linked_kernels(STOCK, stock_check)
        for kernel in self.program.kernels:
            name, need = kernel.name, self.truth.kernels[kernel.name]
            # A kernel that stock leaves short has its waves by mistake.
            lacks_lds = stock_kernels[name].allocation.lds == 0 < need.lds
            if stock_check.rules("error", name) or lacks_lds or "lds-conflict" in stock_check.rules("warning", name):
                counts["kernels that stock leaves short"] += 1
                continue
            ours, stock = our_kernels[name], stock_kernels[name]
            # A layout must allow for a pointer that leads to any variable.
            padded = [
                each
                for each in self.program.lds.values()
                if each.name in need.lds_variables or not need.has_only_direct_calls
            ]
            assert kernel.bounds
            for kind, detail in losses(ours, stock, kernel.bounds, padded).items():
                self.fail(kind, answer, name, detail)
            level = "" if self.configuration.optimisation else UNOPTIMISED
            counts[COMPARED + level] += 1
            counts[FEWER_WAVES + level] += ours.waves < stock.waves
            counts["kernels with more waves than stock's"] += ours.waves > stock.waves
            if ours.waves < stock.waves:
                detail = f"has {ours.waves}, and stock's {stock.waves}"
                self.verdict.remarks.append(Failure("fewer-waves", answer.command, name, detail))
