"""Runs kdlink on a built seed, and holds what it writes and says against the oracle."""

import json
import shlex
import subprocess
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .build import MANIFEST, STOCK, HarnessError, linker_options, tool
from .configuration import Configuration, Route
from .elf import Allocation, Elf
from .gpus import round_up
from .oracle import Need, Truth
from .program import Program

# The rules by which a command that writes refuses a kernel that only may be short.
DOUBT_RULES = {"unknown-frame", "unknown-registers", "lds-conflict", "hidden-argument"}
# What code object v4, which has no dynamic-stack flag, gets for a stack without a bound.
ASSUMED_STACK = 16_384
# A compiler counts the registers of the calling convention, up to v31, even where no instruction names them.
CONVENTION_VGPRS = 32
TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class Failure:
    kind: str
    command: str
    # A kernel or function, or "-" for the whole program.
    subject: str
    detail: str


@dataclass
class Verdict:
    failures: list[Failure] = field(default_factory=list)
    # What is worth a line and a look, but fails no seed by itself.
    remarks: list[Failure] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    # Shell commands that repeat the runs in the seed's folder.
    commands: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Answer:
    """The result of one kdlink command."""

    command: str
    exit_code: int
    # The one entry of `code_objects`, or nothing.
    report: dict[str, Any]
    stderr: str

    def findings(self, severity: str) -> list[dict[str, Any]]:
        return [finding for finding in self.report.get("findings", []) if finding["severity"] == severity]

    def rules(self, severity: str, kernel: str) -> set[str]:
        return {finding["rule"] for finding in self.findings(severity) if finding["kernel"] == kernel}

    def complaint(self) -> str:
        messages = [f"[{finding['rule']}] {finding['message']}" for finding in self.findings("error")]
        return f"exit {self.exit_code}: " + "".join([*messages, self.stderr][0].strip().splitlines()[:1])


def register_shortages(need: Need, given: Allocation) -> dict[str, str]:
    split = given.accum_offset
    figures = {
        "short-vgprs": (need.vgprs, given.vector_registers if split is None else min(split, given.vector_registers)),
        "short-agprs": (need.agprs, max(0, given.vector_registers - (split or 0))),
        "short-sgprs": (need.sgprs, need.sgprs if given.sgprs is None else given.sgprs),
    }
    shortages = {kind: f"needs {needs}, has {has}" for kind, (needs, has) in figures.items() if has < needs}
    if need.exceeds_launch_bound:
        shortages["unlaunchable"] = f"needs {need.vgprs} VGPRs with {given.threads} threads"
    return shortages


def lds_shortages(need: Need, given: Allocation) -> dict[str, str]:
    if given.lds < need.lds:
        return {"short-lds": f"needs {need.lds}, has {given.lds}"}
    if need.has_broken_lds:
        return {"broken-lds": "reaches LDS that became a trap, or that two compilations laid out"}
    return {}


def stack_shortages(need: Need, given: Allocation, code_object_version: int) -> dict[str, str]:
    has_room = given.has_dynamic_stack or (code_object_version == 4 and given.scratch >= ASSUMED_STACK)
    if need.is_stack_unbounded and not has_room:
        return {"no-dynamic-stack": f"its stack has no bound, and it has {given.scratch} bytes without the flag"}
    if given.scratch < need.stack:
        flag = " and the dynamic-stack flag" if given.has_dynamic_stack else ""
        return {"short-stack": f"needs {need.stack}, has {given.scratch}{flag}"}
    if (need.stack or need.is_stack_unbounded) and not given.is_scratch_enabled:
        return {"scratch-disabled": f"needs {need.stack}"}
    return {}


class Judge:
    def __init__(self, kdlink: str, folder: Path, configuration: Configuration, program: Program, truth: Truth) -> None:
        self.kdlink = kdlink
        self.folder = folder
        self.configuration = configuration
        self.program = program
        self.truth = truth
        self.verdict = Verdict()

    def judge(self) -> Verdict:
        self.judge_commands()
        return self.verdict

    def judge_commands(self) -> None:
        configuration = self.configuration
        objects = [file.object_name for file in self.program.files]
        link = [*objects, "--target", configuration.gpu.name, "--linker", tool("ld.lld-22")]
        link += ["--", *linker_options(configuration)]
        self.judge_writer(["link"], link)
        self.judge_writer(["link", "--tighten"], link)
        if (self.folder / STOCK).exists():
            self.judge_writer(["patch"], [STOCK])
            self.judge_writer(["patch", "--tighten"], [STOCK])
            self.judge_report("report of the stock link", [STOCK])
        if not configuration.route.is_lto:
            self.judge_report("report of the objects", objects)

    def fail(self, kind: str, answer: Answer, subject: str, detail: str) -> None:
        self.verdict.failures.append(Failure(kind, answer.command, subject, detail))

    def ask(self, label: str, words: list[str], arguments: list[str]) -> Answer:
        manifest = ["--manifest", MANIFEST] if self.program.manifest() else []
        self.verdict.commands.append(shlex.join([self.kdlink, *words, *manifest, *arguments]))
        command = [self.kdlink, *words, *manifest, "--format", "json", "--jobs", "1", *arguments]
        result = subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, check=False
        )
        stray, brace, rest = result.stdout.partition("{")
        if stray:
            self.verdict.failures.append(Failure("stray-output", label, "-", f"before the JSON: {stray[:60]!r}"))
        reports = json.loads(brace + rest)["code_objects"] if brace else []
        if len(reports) > 1 or (result.returncode == 0 and not reports):
            raise HarnessError(f"{label} reported {len(reports)} code objects")
        return Answer(label, result.returncode, reports[0] if reports else {}, result.stderr)

    def judge_writer(self, words: list[str], arguments: list[str]) -> None:
        """Judges one run of `link` or `patch`, and `check` on what it wrote."""
        output = self.folder / ("".join(words).replace("--", "-") + ".hsaco")
        answer = self.ask(" ".join(words), [*words, "-o", output.name], arguments)
        doubts = [finding for finding in answer.findings("error") if "--allow" in finding["message"]]
        if doubts:
            self.judge_doubts(answer, doubts)
            allowed = ["--allow", ",".join(sorted({finding["rule"] for finding in doubts}))]
            answer = self.ask(answer.command, [*words, *allowed, "-o", output.name], arguments)
        if answer.exit_code:
            self.judge_refusal(answer)
            return
        doubted = {finding["kernel"] for finding in doubts}
        if "patch" in words and output.read_bytes() == (self.folder / STOCK).read_bytes():
            # A file that needs no change comes back as it is, and kdlink has written nothing into it.
            doubted |= {kernel for kernel in self.truth.kernels if answer.rules("warning", kernel) & DOUBT_RULES}
        written = Elf(output)
        if self.configuration.route.is_lto and written.code_size() != Elf(self.folder / STOCK).code_size():
            raise HarnessError(f"{answer.command} compiled other code than the stock link, which the oracle read")
        allocations = written.allocations(self.configuration.gpu)
        for kernel, need in self.truth.kernels.items():
            if kernel in doubted:
                self.verdict.counts["kernels refused for a doubt, or left as they were"] += 1
            elif kernel in allocations:
                # A linked file does not say whose LDS a function addresses, which is a documented limit of `patch`.
                sees_lds = "link" in words or not need.has_foreign_lds
                self.judge_shortage(answer, kernel, allocations[kernel], sees_lds=sees_lds)
                self.judge_excess(answer, kernel, allocations[kernel], tightens="--tighten" in words)
            else:
                self.fail("missing-kernel", answer, kernel, "it has no descriptor or no note entry")
        self.judge_exact_figures(answer)
        if not doubts:
            self.judge_check(answer, output)

    def judge_doubts(self, answer: Answer, doubts: list[dict[str, Any]]) -> None:
        """A program that is built as the manual advises has every frame on record."""
        configuration = self.configuration
        is_linked_by_kdlink = answer.command.startswith("link")
        is_recorded = is_linked_by_kdlink and configuration.route is not Route.PLAIN
        is_advised = (is_recorded or configuration.has_stack_sizes) and not configuration.loses_frames(
            is_linked_by_kdlink
        )
        for finding in doubts:
            if is_advised and finding["rule"] == "unknown-frame":
                self.fail("refused-frame", answer, finding["kernel"], finding["message"].splitlines()[0])
        self.verdict.counts.update({f"runs refused for [{finding['rule']}]" for finding in doubts})

    def judge_refusal(self, answer: Answer) -> None:
        hopeless = {
            kernel
            for kernel, need in self.truth.kernels.items()
            if need.has_foreign_lds or need.has_broken_lds or need.exceeds_launch_bound
        }
        if answer.exit_code != 1:
            self.fail("no-answer", answer, "-", answer.complaint())
        elif hopeless:
            self.verdict.counts["runs rightly refused"] += 1
        else:
            self.fail("wrong-refusal", answer, "-", answer.complaint())

    def judge_shortage(self, answer: Answer, kernel: str, given: Allocation, *, sees_lds: bool) -> None:
        """No warning excuses one."""
        need = self.truth.kernels[kernel]
        shortages = stack_shortages(need, given, self.configuration.code_object_version)
        shortages |= register_shortages(need, given) | (lds_shortages(need, given) if sees_lds else {})
        for kind, detail in shortages.items():
            self.fail(kind, answer, kernel, detail)
        self.verdict.counts["kernels judged"] += 1
        self.verdict.counts["kernels with a warning"] += bool(answer.rules("warning", kernel))

    def judge_excess(self, answer: Answer, kernel: str, given: Allocation, *, tightens: bool) -> None:
        """Looks for more than any call graph justifies. A kernel that calls through a pointer may reach anything."""
        need, gpu = self.truth.kernels[kernel], self.configuration.gpu
        functions = self.truth.functions.values()
        is_tight = tightens and need.has_only_direct_calls and "not-tightened" not in answer.rules("note", kernel)
        # A kernel that calls nothing stays as its compiler wrote it.
        is_tight &= any(facts.callees for function, facts in self.truth.functions.items() if function.symbol == kernel)
        if is_tight:
            vgprs, agprs, kept = need.vgprs, need.agprs, 0
            may_index = need.indexes_registers
        else:
            vgprs = max(need.compiled.accum_offset or 0, *(facts.vgprs for facts in functions))
            compiled_agprs = need.compiled.vector_registers - (need.compiled.accum_offset or 512)
            agprs = max(compiled_agprs, *(facts.agprs for facts in functions))
            kept = need.compiled.vector_registers
            may_index = any(facts.indexes_registers for facts in functions)
        most = round_up(max(kept, gpu.vector_registers(max(vgprs, CONVENTION_VGPRS), agprs)), given.vgpr_block)

        # Each excess comes with whether a sound reading of the code could explain it.
        excesses = []
        if given.vector_registers > most:
            excesses.append(("excess-registers", f"has {given.vector_registers}, at most {most} justified", may_index))
        if is_tight and not need.is_stack_unbounded and given.scratch > need.reserved_stack:
            # Folded functions share their largest frame. Remarks leave out the padding that aligns a vector.
            is_explained = self.configuration.folds_functions or need.indexes_registers
            excesses.append(("excess-stack", f"has {given.scratch}, needs {need.reserved_stack}", is_explained))
        self.verdict.counts["kernels larger than any call graph justifies"] += bool(excesses)
        for kind, detail, is_explained in excesses:
            if not is_explained:
                self.fail(kind, answer, kernel, detail)

    def judge_check(self, writer: Answer, output: Path) -> Answer:
        answer = self.ask(f"check after {writer.command}", ["check"], [output.name])
        if answer.exit_code:
            self.fail("check-error", answer, "-", answer.complaint())
        for kernel in self.truth.kernels:
            if new_rules := answer.rules("warning", kernel) - writer.rules("warning", kernel):
                self.fail("check-new-warning", answer, kernel, ", ".join(sorted(new_rules)))
        self.judge_exact_figures(answer)
        return answer

    def judge_report(self, label: str, inputs: list[str]) -> None:
        answer = self.ask(label, ["report"], inputs)
        if answer.exit_code:
            self.fail("no-answer", answer, "-", answer.complaint())
        self.judge_exact_figures(answer)

    def judge_exact_figures(self, answer: Answer) -> None:
        """An exact figure may be above the truth, since a pointer's targets are a superset, but never below it."""

        def compare(name: str, resource: str, claimed: int, true: int) -> None:
            if claimed < true:
                self.fail("wrong-exact", answer, name, f"{resource} is {true}, said to be exactly {claimed}")

        for kernel in answer.report.get("kernels", []):
            name, required, exact = kernel["name"], kernel["required"], kernel["exact"]
            need = self.truth.kernels[name]
            figures = {"vgprs": need.vgprs, "agprs": need.agprs, "sgprs": need.sgprs}
            if not need.is_stack_unbounded:
                figures["scratch"] = need.stack
            elif exact["scratch"] and not required["dynamic_stack"] and self.configuration.code_object_version > 4:
                self.fail(
                    "wrong-exact", answer, name, f"scratch has no bound, said to be exactly {required['scratch']}"
                )
            for resource, true in figures.items():
                if exact[resource]:
                    compare(name, resource, required[resource], true)

        for function in answer.report.get("functions", []):
            name, own, exact = function["name"], function["own"], function["exact"]
            # A report gives only a name, so a figure passes if it fits any function of that name.
            namesakes = [facts for known, facts in self.truth.functions.items() if known.symbol == name]
            candidates = {
                "vgprs": [facts.vgprs for facts in namesakes],
                "agprs": [facts.agprs for facts in namesakes],
                "sgprs": [facts.numbered_sgprs for facts in namesakes],
                "frame": [facts.touched_frame for facts in namesakes],
            }
            for resource, values in candidates.items():
                if exact["scratch" if resource == "frame" else resource]:
                    compare(name, f"own {resource}", own[resource], min(values, default=0))
