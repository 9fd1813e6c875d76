"""The sources of the HIP projects that `incremental` builds."""

import random
from collections.abc import Callable
from typing import NamedTuple

EDITED = 0
FUNCTIONS_PER_FILE = 6
STATEMENTS_PER_FUNCTION = 24
# The launch bounds of the kernels that call through the table.
TABLE_KERNEL_THREADS = [256, 512]

WITHOUT_HEADERS = """\
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
struct dim3 { unsigned x, y, z; }; extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, long, void *);
"""

# What every file of the shape `rccl` would include.
COLLECTIVES_HEADER = """\
struct Work { const float *in; float *out; int count, function; };
struct Block { Work work; float staged[512]; volatile int steps[16]; };
extern __shared__ Block block;
__device__ inline float exchange(float x, int peer) {
  unsigned lane = __builtin_amdgcn_workitem_id_x();
  block.staged[lane] = x;
  __builtin_amdgcn_s_barrier();
  while (block.steps[peer % 16] < peer) __builtin_amdgcn_s_sleep(1);
  return block.staged[(lane + peer) % 512];
}
"""


class Shape(NamedTuple):
    description: str
    usual_files: int
    # The text of a file, from its index, the number of files and the number of edits that it has had.
    source: Callable[[int, int, int], str]
    # How many kernels so many files have.
    kernels: Callable[[int], int]
    # Whether the edited file includes the HIP headers.
    includes_headers: bool


def function(name: str, chance: random.Random, scale: int, qualifiers: str = "__device__") -> list[str]:
    """A loop of loads, arithmetic and branches: some tens of lines of numerical code."""
    lines = [
        f"{qualifiers} float {name}(const float *in, float x, int n) {{",
        f"  float v[8] = {{x * {scale}, in[0], in[1], in[2], in[3], in[4], in[5], in[6]}};",
        "  for (int i = 0; i < n; i++) {",
    ]
    for _ in range(STATEMENTS_PER_FUNCTION):
        a, b, c = (f"v[{index}]" for index in chance.sample(range(8), 3))
        load, constant = f"in[i * {chance.randint(2, 99)}]", f"{chance.random():.4f}f"
        lines.append(
            chance.choice(
                [
                    f"    {a} += {b} * {load} + {constant};",
                    f"    {a} = ({a} + {b}) / ({c} * {c} + {constant});",
                    f"    if ({b} > {constant}) {a} -= {c} * {load};",
                ]
            )
        )
    return lines + ["  }", f"  return {' + '.join(f'v[{index}]' for index in range(8))};", "}"]


def kernel_file(index: int, files: int, edit: int) -> str:
    """A kernel with LDS that calls this file's functions, and two of other files'."""
    chance = random.Random(index)
    own = [f"step_{index}_{number}" for number in range(FUNCTIONS_PER_FILE)]
    foreign = [f"step_{(index + distance) % files}_0" for distance in (1, 7)]
    lines = ["#include <hip/hip_runtime.h>" if index == EDITED else WITHOUT_HEADERS]
    lines += [f"__device__ float {name}(const float *, float, int);" for name in foreign]
    for name in own:
        lines += function(name, chance, scale=edit + 2)
    lines += [
        f"__global__ void kernel_{index}(float *out, const float *in, int n) {{",
        "  __shared__ float tile[256];",
        "  unsigned lane = __builtin_amdgcn_workitem_id_x();",
        "  float x = in[lane];",
        *(f"  x = {name}(in + lane, x, n);" for name in own + foreign),
        "  tile[lane % 256] = x;",
        "  __builtin_amdgcn_s_barrier();",
        "  out[lane] = tile[(lane + 1) % 256];",
        "}",
    ]
    return "\n".join(lines) + "\n"


def collectives(index: int) -> list[str]:
    return [f"collective_{index}_{number}" for number in range(FUNCTIONS_PER_FILE)]


def collectives_file(index: int, edit: int) -> list[str]:
    """Functions that only the table leads to. They take their work from the block, and exchange values through it."""
    chance = random.Random(index)
    lines = []
    for name in collectives(index):
        lines += function(f"reduce_{name}", chance, scale=edit + 2, qualifiers="static __device__")
        lines += [
            f"__device__ __attribute__((noinline)) void {name}() {{",
            "  unsigned lane = __builtin_amdgcn_workitem_id_x();",
            f"  float x = exchange(block.work.in[lane], {chance.randint(1, 15)});",
            f"  x = reduce_{name}(block.work.in + lane, x, block.work.count);",
            f"  block.work.out[lane] = exchange(x, {chance.randint(1, 15)});",
            "}",
        ]
    return lines


def table_file(other_files: int) -> list[str]:
    """The block, the table of every other file's functions, and the kernels that call through it."""
    names = [name for index in range(other_files) for name in collectives(index)]
    lines = ["__shared__ Block block;", *(f"__device__ void {name}();" for name in names)]
    lines.append(f"__device__ void (*const table[])() = {{{', '.join(names)}}};")
    for threads in TABLE_KERNEL_THREADS:
        lines += [
            f"__global__ __attribute__((amdgpu_flat_work_group_size(1, {threads})))",
            f"void kernel_{threads}(const Work *works, int count) {{",
            "  for (int i = 0; i < count; i++) {",
            "    if (__builtin_amdgcn_workitem_id_x() == 0) block.work = works[i];",
            "    __builtin_amdgcn_s_barrier();",
            "    table[block.work.function]();",
            "  }",
            "}",
        ]
    return lines


def rccl_file(index: int, files: int, edit: int) -> str:
    lines = table_file(files - 1) if index == files - 1 else collectives_file(index, edit)
    return "\n".join([WITHOUT_HEADERS, COLLECTIVES_HEADER, *lines]) + "\n"


SHAPES = {
    "kernels": Shape(
        description="a kernel in every file",
        usual_files=300,
        source=kernel_file,
        kernels=lambda files: files,
        includes_headers=True,
    ),
    "rccl": Shape(
        description="one __shared__ block and a table of functions",
        usual_files=100,
        source=rccl_file,
        kernels=lambda _: len(TABLE_KERNEL_THREADS),
        includes_headers=False,
    ),
}
