"""Names the differences between the stock build of a project and kdlink's."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from .build import Build
from .commands import PROGRAM, Commands
from .device_code import CodeObject
from .project import Project
from .settings import Mode, Settings

# The hash that clang appends to a name to make it unique to its file.
UNIT_HASH = re.compile(r"(\.intern\.|\.static\.|__hip_cuid_)[0-9a-f]+")


@dataclass(frozen=True)
class Difference:
    kind: str
    subject: str
    detail: str


@dataclass
class Verdict:
    differences: list[Difference] = field(default_factory=list)
    # What was compared, so that the summary shows a sweep that tested little.
    counts: Counter[str] = field(default_factory=Counter)


class Comparison:
    def __init__(self, settings: Settings, project: Project, stock: Build, ours: Build) -> None:
        self.settings = settings
        self.project = project
        self.stock = stock
        self.ours = ours
        self.verdict = Verdict()

    def judge(self, commands: Commands) -> Verdict:
        self.compare_compiles(commands)
        if self.compare_exit_codes(commands):
            self.compare("files", "the folder", self.stock.final_names, self.ours.final_names)
            for name in self.stock.binaries:
                self.compare_binary(name)
            self.compare_runs()
        return self.verdict

    def differ(self, kind: str, subject: str, detail: str) -> None:
        self.verdict.differences.append(Difference(kind, subject, detail))

    def compare(self, kind: str, subject: str, stock: Iterable[str], ours: Iterable[str]) -> bool:
        """Whether the two have the same items, in any order."""
        in_stock, in_ours = Counter(self.comparable(stock)), Counter(self.comparable(ours))
        if in_stock != in_ours:
            only_stock, only_ours = sorted((in_stock - in_ours).elements()), sorted((in_ours - in_stock).elements())
            self.differ(kind, subject, f"only stock has {only_stock}, and only kdlink {only_ours}")
        return in_stock == in_ours

    def comparable(self, items: Iterable[str]) -> list[str]:
        """clang hashes its arguments into a file's id. For a command that also links, kdlink may add to those."""
        return [UNIT_HASH.sub(r"\1", item) if self.project.compiles_while_linking else item for item in items]

    def compare_compiles(self, commands: Commands) -> None:
        stock, ours = self.stock.compiled_files, self.ours.compiled_files
        self.compare("by-products", "the compiles", stock, ours)
        for name in sorted(stock.keys() & ours.keys()):
            if stock[name] != ours[name]:
                is_object = any(step.output == name for step in commands.compiles)
                self.differ("object" if is_object else "by-product", name, "the bytes differ")
        for step in commands.compiles:
            stock_lines, our_lines = (it.outcomes[step.output].printed.splitlines() for it in (self.stock, self.ours))
            self.compare("messages", step.output, stock_lines, our_lines)
            self.verdict.counts["compiles"] += 1

    def compare_exit_codes(self, commands: Commands) -> bool:
        """Whether all agree. The steps after one that does not have other inputs, and so are not compared."""
        for step in commands.steps:
            stock, ours = self.stock.outcomes[step.output], self.ours.outcomes[step.output]
            if stock.code == ours.code:
                self.verdict.counts["commands that fail with stock too"] += bool(stock.code)
                continue
            if stock.code == 0 and step.links_device_code and self.stock_lost_device_code(step.output):
                self.verdict.counts["links refused where stock loses device code"] += 1
            elif ours.code == 0 and "PLEASE submit a bug report" in stock.printed:
                self.verdict.counts["links that crash with stock alone"] += 1
            else:
                message = (ours if ours.code else stock).printed.strip().partition("\n")[0]
                self.differ("exit code", step.output, f"{stock.code} with stock, {ours.code} with kdlink: {message}")
            return False
        return True

    def stock_lost_device_code(self, name: str) -> bool:
        """Whether stock's binary has host code for a kernel that it lacks for a GPU, or that it never registers."""
        binary = self.stock.binaries[name]
        for gpu in self.settings.linked_gpus:
            present = {kernel for it in binary.code_objects if it.entry.endswith(gpu) for kernel in it.kernels}
            if binary.host_kernels - present:
                return True
        run = self.stock.program_run
        return run is not None and any(f"kernel {kernel} " not in run.printed for kernel in binary.host_kernels)

    def compare_binary(self, name: str) -> None:
        stock, ours = self.stock.binaries[name].code_objects, self.ours.binaries[name].code_objects
        if not self.compare("code objects", name, map(packaging, stock), map(packaging, ours)):
            return
        for in_stock, in_ours in zip(stock, ours, strict=True):
            subject = f"{name}, {in_stock.entry}"
            self.verdict.counts.update({"code objects": 1, "kernels": len(in_stock.kernels)})
            if self.compare("kernels", subject, in_stock.kernels, in_ours.kernels):
                self.compare("definitions reached", subject, described(in_stock.kernels), described(in_ours.kernels))
                self.compare("note", subject, in_stock.noted_kernels, in_ours.noted_kernels)
            self.compare("exports", subject, described(in_stock.exports), described(in_ours.exports))
            self.compare("table", subject, [in_stock.table], [in_ours.table])
            copies = ([str(it.copies_of_inline_static)] for it in (in_stock, in_ours))
            self.compare("copies of an inline function's static", subject, *copies)
            # These programs make no call through a pointer, so stock's descriptors are never short.
            if self.settings.mode is Mode.LTO:
                self.compare("code and descriptors", subject, [in_stock.digest], [in_ours.digest])

    def compare_runs(self) -> None:
        if self.stock.program_run is None or self.ours.program_run is None:
            return
        self.verdict.counts["programs run"] += 1
        runs = (self.stock.program_run, self.ours.program_run)
        stock, ours = (self.comparable([*run.printed.splitlines(), f"exit {run.code}"]) for run in runs)
        if self.compare("run", PROGRAM, stock, ours) and stock != ours:
            self.differ("order of the run", PROGRAM, f"{stock} with stock, {ours} with kdlink")


def packaging(code_object: CodeObject) -> str:
    return code_object.entry + (", compressed" if code_object.is_compressed else "")


def described(values: Mapping[str, object]) -> Iterator[str]:
    return (f"{name}: {value}" for name, value in values.items())
