"""Generated programs whose cost could grow faster than they do, each under every command at two sizes."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from harness import OBJECT_LINKING, Command, compile_all, costs, measure, tool

GROWTH = 8
MOST_GROWTH = 12

KERNEL = '__attribute__((amdgpu_kernel, visibility("protected"))) void'
OUTLINED = "__attribute__((noinline)) int"
LDS = "__attribute__((address_space(3), loader_uninitialized)) int"


@dataclass
class Program:
    """Its first kernel is `k0`."""

    files: list[list[str]]
    manifest: dict[str, object] = field(default_factory=dict)
    options: tuple[str, ...] = OBJECT_LINKING
    links: bool = True


def kernels(count: int, call: Callable[[int], str]) -> list[str]:
    return [f"{KERNEL} k{i}(int *p) {{ *p = {call(i)}; }}" for i in range(count)]


def declared(count: int) -> list[str]:
    return [f"int f{i}(int *p);" for i in range(count + 1)]


def functions(count: int, body: Callable[[int], str]) -> list[str]:
    """`f0` and on, with one more at the end that sets every figure."""
    last = f'{OUTLINED} f{count}(int *p) {{ __asm__ volatile("v_mov_b32 v120, 0" ::: "v120"); return *p; }}'
    return [*declared(count), *(f"{OUTLINED} f{i}(int *p) {{ {body(i)} }}" for i in range(count)), last]


def in_files(lines: list[str], count: int) -> list[list[str]]:
    """The definitions of `functions`, a few to a file. clang recurses along a chain of calls, and runs out of stack."""
    declarations, definitions = lines[: count + 1], lines[count + 1 :]
    return [declarations + definitions[start : start + 250] for start in range(0, len(definitions), 250)]


def table(n: int) -> Program:
    """kernels that call through one table of as many functions"""
    entries = f"int (*const table[])(int *) = {{{', '.join(f'f{i}' for i in range(n + 1))}}};"
    callers = ["extern int (*const table[])(int *);", *kernels(n, lambda i: f"table[p[{i}]](p)")]
    return Program([callers, [*functions(n, lambda i: f"return p[{i}];"), entries]])


def many_tables(n: int) -> Program:
    """kernels with a small table each"""
    entries = [f"int (*t{i}[])(int *) = {{f{i}, f{i + 1}}};" for i in range(n)]
    callers = [*declared(n), *entries, *kernels(n, lambda i: f"t{i}[p[1]](p)")]
    return Program([callers, functions(n, lambda i: f"return p[{i}];")])


def chain(n: int) -> Program:
    """kernels over one chain of as many functions"""
    callers = [*declared(n), *kernels(n, lambda i: f"f{i % 2 * i}(p + {i})")]
    return Program([callers, functions(n, lambda i: f"return f{i + 1}(p) + {i + 1};")])


def fan(n: int) -> Program:
    """kernels over one function with as many callees"""
    hub = f"{OUTLINED} hub(int *p) {{ {' '.join(f'p[1] = f{i}(p);' for i in range(n + 1))} return *p; }}"
    callers = ["int hub(int *p);", *kernels(n, lambda i: f"hub(p + {i})")]
    return Program([callers, [*declared(n), hub], functions(n, lambda i: f"return p[{i}];")])


def budgets(n: int) -> Program:
    """kernels with a budget each, by name or by glob"""
    spellings = ["*k{0}_*", "k{0}", "[jk]{0}_*", "k{0}", "{{j{0}_,k{0}_}}*", "k{0}"]
    limits = [{"kernels": spellings[i % 6].format(i), "max_vgprs": 1 + i % 64} for i in range(n)]
    named = [f"{KERNEL} k{i}{'' if i % 2 else '_of_a_family'}(int *p) {{ *p = {i}; }}" for i in range(1, n)]
    return Program([[*kernels(1, str), *named]], {"budgets": limits[1:]})


def facts(n: int) -> Program:
    """functions with a manifest entry each, by name or by glob"""
    entries = {f"f{i}" if i % 2 else f"f{i}_*": {"frame": 16 + i % 64 * 4} for i in range(n)}
    names = [f"f{i}" if i % 2 else f"f{i}_of_a_family" for i in range(n)]
    callees = [f"{OUTLINED} {name}(int *p) {{ return p[{i}]; }}" for i, name in enumerate(names)]
    callers = [*(f"int {name}(int *p);" for name in names), *kernels(n, lambda i: f"{names[i]}(p)")]
    return Program([callers, callees], {"functions": entries})


def lds_chain(n: int) -> Program:
    """a chain of functions with an LDS variable each"""
    callees = functions(n, lambda i: f"v{i} = *p; return f{i + 1}(p) + v{i};")
    files = [
        [f"{LDS} v{i};" for i in range(250 * number, 250 * number + 250)] + lines
        for number, lines in enumerate(in_files(callees, n))
    ]
    return Program([[*declared(0), *kernels(1, lambda _: "f0(p)")], *files])


def shared_lds(n: int) -> Program:
    """kernels over one such chain"""
    return Program([[*declared(0), *kernels(n, lambda i: f"f0(p + {i})")], *lds_chain(n).files[1:]])


def entered_lds(n: int) -> Program:
    """kernels that each enter such a chain at another place"""
    return Program([[*declared(n), *kernels(n, lambda i: f"f{i}(p)")], *lds_chain(n).files[1:]])


def compiled_lds(n: int) -> Program:
    """kernels that call as many functions in one plain object, over one with LDS and many callees"""
    leaves = [f"{OUTLINED} leaf{i}(int *p) {{ return p[{i}]; }}" for i in range(n)]
    calls = " ".join(f"v += leaf{i}(p);" for i in range(n))
    hub = f"volatile {LDS} v; {OUTLINED} hub(int *p) {{ {calls} return v; }}"
    callers = functions(n, lambda i: f"return hub(p) + {i + 1};")
    return Program([[*leaves, hub, *callers, *kernels(n, lambda i: f"f{i}(p)")]], options=())


def foreign_lds(n: int) -> Program:
    """kernels that call as many functions in a plain object, over another's function with LDS and many callees"""
    [lines] = compiled_lds(n).files
    user = f"{KERNEL} own(int *p) {{ *p = hub(p); }}"
    return Program([["int hub(int *p);", *lines[n + 1 :]], [*lines[: n + 1], user]], options=(), links=False)


def many_cycles(n: int) -> Program:
    """kernels over a chain of as many cycles"""
    callees = functions(n, lambda i: f"return (p[1] ? f{i}(p + 1) * f{i}(p + 2) : 0) + f{i + 1}(p) * {i + 2};")
    return Program([[*declared(0), *kernels(n, lambda i: f"f0(p + {i})")], *in_files(callees, n)])


def one_cycle(n: int) -> Program:
    """kernels that enter one cycle of as many functions"""
    callees = functions(n, lambda i: f"return p[{i}] ? f{(i + 1) % n}(p) * {i + 2} : f{n}(p) + 1;")
    return Program([[*declared(n), *kernels(n, lambda i: f"f{i}(p)")], *in_files(callees, n)])


def many_objects(n: int) -> Program:
    """objects with a kernel and a function each"""
    return Program(
        [
            [
                f"int f{(i + 1) % n}(int *p); {OUTLINED} f{i}(int *p) {{ return p[{i}]; }}",
                f"{KERNEL} k{i}(int *p) {{ *p = f{(i + 1) % n}(p); }}",
            ]
            for i in range(n)
        ]
    )


def huge_function(n: int) -> Program:
    """branches with a call each, in the loop of one function"""
    steps = " ".join(f"if (p[{i}]) p[{i + 1}] = f{i % 9}(p + {i});" for i in range(n))
    huge = f"{OUTLINED} huge(int *p) {{ while (*p) {{ {steps} }} return p[1]; }}"
    kernel = f"__attribute__((amdgpu_flat_work_group_size(1, 64))) {KERNEL} k0(int *p) {{ *p = huge(p); }}"
    return Program([[*declared(8), huge, kernel], functions(8, lambda i: f"return p[{i}];")])


def long_names(n: int) -> Program:
    """template arguments in the name of each of 200 kernels"""
    same = "Li1234567E" * (n // 2)
    named = [f"{KERNEL} _Z4gemmI{same}Li{i}E{same}EvPi(int *p) {{ *p = f0(p); }}" for i in range(200)]
    return Program([[*declared(0), *kernels(1, lambda _: "f0(p)"), *named], functions(0, str)])


SHAPES = {
    table: 1000,
    many_tables: 500,
    chain: 300,
    fan: 300,
    budgets: 500,
    facts: 500,
    lds_chain: 1000,
    shared_lds: 300,
    entered_lds: 300,
    compiled_lds: 200,
    foreign_lds: 200,
    many_cycles: 300,
    one_cycle: 300,
    many_objects: 60,
    huge_function: 200,
    long_names: 100,
}


def commands(program: str, folder: Path, shape: Program) -> dict[str, Command]:
    sources = {f"part{index}": "\n".join(lines) for index, lines in enumerate(shape.files)}
    objects = [folder / name for name in compile_all(folder, sources, shape.options)]
    (folder / "manifest.json").write_text(json.dumps({"version": 1, **shape.manifest}))
    options: Command = ["--manifest", folder / "manifest.json"]
    linked = folder / "linked"
    link: Command = [program, "link", "--linker", tool("ld.lld-22"), *objects, "-o", linked]
    measure(link, exits=int(not shape.links))
    of_linked: dict[str, Command] = {
        "patch": [program, "patch", linked, "-o", folder / "patched", *options],
        "diff": [program, "diff", linked, linked, *options],
    }
    formats = ["text", "json", "html", "dot", "sarif", "markdown", "csv"]
    return {
        "link": [*link, *options],
        "check": [program, "check", *objects, *options],
        "why": [program, "why", *objects, "k0", *options],
        **(of_linked if shape.links else {}),
        **{name: [program, "report", "--format", name, *objects, *options] for name in formats},
    }


def run(program: str, work: Path, only: list[str], runs: int) -> None:
    print(f"growth for {GROWTH} times the input ({MOST_GROWTH}), in time and in memory")
    for shape, size in SHAPES.items():
        name = shape.__name__
        if name not in only:
            continue
        small, large = (commands(program, work / f"{name}-{n}", shape(n)) for n in (size, GROWTH * size))
        print(f"  {name}: {size} {shape.__doc__}")
        cells = []
        for command in small:
            before, after = costs([small[command], large[command]], runs, exits=1)
            time, memory = (new / old for old, new in zip(before, after))
            cells.append(f"{command} {time:.1f}/{memory:.1f}{' MISSED' if max(time, memory) > MOST_GROWTH else ''}")
        print(f"    {', '.join(cells)}", flush=True)
