"""kdlink's commands beside the tools that do the nearest job."""

import json
import os
import random
import resource
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness import Command, compile_all, costs, measure, medians, tool

FILES, FUNCTIONS, KERNELS = 24, 40, 2
TOP = 77


@dataclass
class Bench:
    program: str
    libraries: Path
    work: Path

    def library(self, package: str, pattern: str) -> Path:
        return next((self.libraries / package).rglob(pattern)).resolve()

    def sparse(self) -> Path:
        return self.library("librocsparse0", "librocsparse.so*")


def verdict(is_met: bool) -> str:
    return "" if is_met else "  MISSED"


def code_objects(bench: Bench) -> None:
    """The largest code objects for one GPU, beside disassembling them and beside merely reading them."""
    print("check of one code object     MB  kernels      ms  objdump -d / check (150)  check / cksum")
    sources = [
        ("rocSPARSE", bench.sparse(), "gfx90a:xnack-", 5),
        ("ggml", bench.library("cyllama-rocm", "libggml-hip*"), "gfx90a:xnack-", 1),
        ("rocRAND", bench.library("librocrand1", "librocrand.so*"), "gfx1030", 1),
    ]
    if (bench.libraries / "bitsandbytes").is_dir():
        sources.append(("bitsandbytes", bench.library("bitsandbytes", "libbitsandbytes_rocm72.so"), "gfx90a", 1))
    for name, library, gpu, count in sources:
        folder = bench.work / name
        extract: Command = [bench.program, "extract", library, "--target", gpu, "--format=json", "-o", folder]
        found = json.loads(subprocess.check_output(extract))["code_objects"]
        # Otherwise the kernel writes the extracted files to disk while the first of them is timed.
        os.sync()
        for one in sorted(found, key=lambda one: -one["size"])[:count]:
            ours, reading = medians([[bench.program, "check", one["output"]], ["cksum", one["output"]]], 41)
            [theirs] = medians([[tool("llvm-objdump-22"), "-d", one["output"]]], 3)
            figures = f"{one['size'] / 1e6:6.1f} {one['kernel_count']:8} {ours * 1000:7.1f} {theirs / ours:25.0f}"
            print(f"  {name:22} {figures} {ours / reading:14.1f}{verdict(theirs / ours >= 150)}")


def fits_heap(command: Command, limit: int) -> bool:
    """RLIMIT_DATA counts the heap and thread stacks, and not files that are mapped read-only."""

    def restrict() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))

    return subprocess.run(command, preexec_fn=restrict, capture_output=True, check=False).returncode == 0


def whole_libraries(bench: Bench) -> None:
    """Beside merely extracting the code objects."""
    print("check of a library           MB        s  check / --offloading (0.6)  check / cksum  heap")
    for name, library in ("rocSPARSE", bench.sparse()), ("ggml", bench.library("cyllama-rocm", "libggml-hip*")):
        # llvm-objdump writes beside its input.
        folder = bench.work / "extracted"
        folder.mkdir(exist_ok=True)
        link = folder / "library.so"
        link.symlink_to(library)
        check: Command = [bench.program, "check", link]
        measure(check)
        ours, theirs, reading = medians([check, [tool("llvm-objdump-22"), "--offloading", link], ["cksum", link]], 3)
        heap = next((f"< {limit} MB" for limit in range(50, 301, 50) if fits_heap(check, limit * 10**6)), "> 300 MB")
        shutil.rmtree(folder)
        figures = f"{library.stat().st_size / 1e6:6.0f} {ours:8.2f} {ours / theirs:27.2f} {ours / reading:14.1f}"
        print(f"  {name:22} {figures}  {heap}{verdict(ours / theirs < 0.6)}")


def page(bench: Bench) -> None:
    report: Command = [bench.program, "report", bench.sparse(), "--format"]
    html, plain = medians([[*report, "html"], [*report, "json"]], 3)
    print(f"report of rocSPARSE: html {html:.2f} s, {html / plain:.1f} x json (3){verdict(html / plain <= 3)}")


def linked_source(file: int) -> str:
    """Functions of varied width that call later ones anywhere in the program."""
    chance = random.Random(file)
    total = FILES * FUNCTIONS
    lines = [f"float f{index}(const float *p, int n);" for index in range(total)]
    for index in range(file, total, FILES):
        width = chance.randint(4, 24)
        callees = [callee for callee in (index + chance.randint(1, 200) for _ in range(2)) if callee < total]
        lines.append(f"""float f{index}(const float *p, int n) {{
  float w[{width}], sum = 0;
  for (int i = 0; i < {width}; i++) w[i] = p[i];
  for (int pass = 0; pass < n; pass++)
    for (int i = 0; i < {width}; i++) w[i] = w[i] * w[(i + 1) % {width}] + {index};
  for (int i = 0; i < {width}; i++) sum += w[i];
  return sum{"".join(f" + f{callee}(p + 1, n)" for callee in callees)};
}}""")
    for index in range(file * KERNELS, (file + 1) * KERNELS):
        lines.append(f"__attribute__((amdgpu_kernel)) void k{index}(float *p, int n) {{ *p = f{index}(p, n); }}")
    return "\n".join(lines)


def link(bench: Bench) -> None:
    folder, lld = bench.work / "link", tool("ld.lld-22")
    objects = compile_all(folder, {str(file): linked_source(file) for file in range(FILES)})
    bare = [lld, "-shared", "--no-undefined", "-o", "bare", *objects]
    theirs, ours = medians([bare, [bench.program, "link", "--linker", lld, "-o", "ours", *objects]], 61, folder)
    ratio = ours / theirs
    print(f"link of {FILES} objects: {ours * 1000:.1f} ms, {ratio:.2f} x ld.lld (1.5){verdict(ratio <= 1.5)}")


def ladder(symbols: int) -> Iterator[str]:
    """Two symbols a rung, each of which uses both of the next. Callers come first."""
    last = symbols // 2 - 1
    for rung in range(last):
        below = f"l{rung + 1}.num_vgpr, r{rung + 1}.num_vgpr"
        yield f".set l{rung}.num_vgpr, max(1, {below})\n.set r{rung}.num_vgpr, max(2, {below})\n"
    yield f".set l{last}.num_vgpr, {TOP}\n.set r{last}.num_vgpr, 3\n"


def cycles(symbols: int) -> Iterator[str]:
    """Each symbol uses the next and one of its hundred neighbours, so cycles are everywhere."""
    chance = random.Random(1)
    for i in range(symbols - 1):
        near = min(max(i + chance.randrange(-5, 95), 0), symbols - 1)
        yield f".set l{i}.num_vgpr, max({i % 64}, l{i + 1}.num_vgpr, l{near}.num_vgpr)\n"
    yield f".set l{symbols - 1}.num_vgpr, {TOP}\n"


def write_symbols(bench: Bench, name: str, lines: Iterator[str]) -> Path:
    """Writes a graph, and makes sure that kdlink gets it right."""
    path = bench.work / f"{name}.s"
    with path.open("w") as file:
        file.writelines(lines)
    with subprocess.Popen([bench.program, "flatten", path], stdout=subprocess.PIPE, text=True) as run:
        first = run.stdout and run.stdout.readline()
    if first != f"l0.num_vgpr = {TOP}\n":
        sys.exit(f"{path.name}: wrong result {first!r}")
    return path


def flatten(bench: Bench) -> None:
    short = write_symbols(bench, "short", ladder(40))
    assemble: Command = [tool("llvm-mc-22"), "-triple=amdgcn-amd-amdhsa", "-mcpu=gfx942", "-filetype=obj", short]
    theirs, ours = medians([assemble, [bench.program, "flatten", short]], 3)
    print(f"flatten of a ladder of 40 symbols: {theirs / ours:.0f} x faster than llvm-mc")
    print("flatten of a million symbols      s  MB (250)  time against 100,000 (12)")
    for shape in ladder, cycles:
        paths = [write_symbols(bench, f"{shape.__name__}-{size}", shape(size)) for size in (100_000, 1_000_000)]
        small, large = costs([[bench.program, "flatten", path] for path in paths], 5)
        growth, megabytes = large.seconds / small.seconds, large.resident_bytes / 1e6
        figures = f"{large.seconds:10.2f} {megabytes:9.0f} {growth:26.1f}"
        print(f"  {shape.__name__:22} {figures}{verdict(growth <= 12 and megabytes <= 250)}")
