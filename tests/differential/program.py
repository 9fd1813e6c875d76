"""A program in several files, and its source text, which is valid both as C and as C++, or else is HIP.

Optimised IR shows direct calls, but not where a pointer leads, and LDS variables lose their names in it. So the
source marks each such place with a comment in inline assembly, which stays with the code when it is inlined.
In HIP each use of LDS also compares the variable's address with its tag, so that machine code shows both.
"""

import json
from dataclasses import dataclass, field
from enum import Enum

POINTER_CALL_MARK = "; calls through "
LDS_MARK = "; addresses "

# Tags count up from here, and no other instruction of a program has such a constant.
FIRST_LDS_TAG = 0x1D5A0000
# All arrays of no size start at one address, so they share a tag.
DYNAMIC_LDS_TAG = FIRST_LDS_TAG + 0xFFFF

# The compiler makes these kernels. Each calls every entry of an array that the linker puts together.
INIT_KERNEL = "amdgcn.device.init"
FINI_KERNEL = "amdgcn.device.fini"

# What clang needs of the HIP headers to make a kernel's host stub. All that follows is device code.
HIP_OPENING = [
    "struct dim3 { unsigned x, y, z; };",
    "int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);",
    "#pragma clang attribute push(__attribute__((device)), apply_to = any(function, variable(is_global)))",
]


def mark(kind: str, name: str) -> str:
    return f'__asm__ volatile("{kind}{name}");'


@dataclass(frozen=True)
class Signature:
    """A function type. Every body has an `int *p` and an `int sum`, and `prologue` supplies what is missing."""

    result: str
    parameters: str
    arguments: str
    prologue: str = ""

    def call(self, callee: str) -> str:
        return f"sum += {callee}({self.arguments});"

    def declare(self, declarator: str) -> str:
        return f"{self.result} {declarator}({self.parameters})"


class Linkage(Enum):
    EXTERNAL = ""
    STATIC = "static"
    WEAK = "__attribute__((weak))"
    # Defined in every C++ or HIP file, as a header's function is, so that lld must choose among COMDAT groups.
    INLINE = "inline"
    # Declared by its class.
    METHOD = "/* virtual */"


@dataclass
class LdsVariable:
    """An array of `int`. Dynamic LDS has the length 0."""

    name: str
    tag: int
    length: int
    # The first defines it and any others declare it. A variable that a function declares has none.
    files: list[int]
    alignment: int = 4

    @property
    def size(self) -> int:
        return 4 * self.length

    def declaration(self, *, is_hip: bool) -> str:
        space = f"shared, aligned({self.alignment})" if is_hip else "address_space(3)"
        return f"__attribute__(({space})) volatile int {self.name}[{self.length or ''}]"

    def at_file_scope(self, file: int, *, is_hip: bool) -> str:
        declaration = self.declaration(is_hip=is_hip)
        if file != self.files[0] or not self.length:
            return f"extern {declaration};"
        uninitialised = "" if is_hip else " __attribute__((loader_uninitialized))"
        return f"{'' if self.files[1:] else 'static '}{declaration}{uninitialised};"

    def access(self, *, is_hip: bool) -> list[str]:
        address = f"(__attribute__((address_space(3))) volatile int *){self.name}"
        # At -O0 the loop makes a block of its own, in which the address is not shared with a spilled constant.
        probe = f'do __asm__ volatile("s_cmp_eq_u32 %0, {self.tag:#x}" :: "s"({address}) : "scc"); while (0);'
        use = f"{self.name}[p[0]] = sum; sum += {self.name}[p[1]];"
        return [mark(LDS_MARK, self.name), *([probe] if is_hip else []), use]


@dataclass(frozen=True)
class Bounds:
    """What a kernel promises of its launch, and the waves that it asks for."""

    threads: int
    fewest_waves: int | None = None
    most_waves: int | None = None

    def attributes(self) -> list[str]:
        waves = ", ".join(str(count) for count in (self.fewest_waves, self.most_waves) if count)
        return [
            f"amdgpu_flat_work_group_size(1, {self.threads})",
            *([f"amdgpu_waves_per_eu({waves})"] if waves else []),
        ]


@dataclass
class Function:
    name: str
    file: int
    signature: Signature
    linkage: Linkage = Linkage.EXTERNAL
    attributes: list[str] = field(default_factory=list)
    statements: list[str] = field(default_factory=list)
    bounds: Bounds | None = None
    # Only HIP lets a function declare LDS.
    own_lds: list[LdsVariable] = field(default_factory=list)

    @property
    def is_kernel(self) -> bool:
        return "amdgpu_kernel" in self.attributes or "global" in self.attributes

    def declaration(self) -> str:
        attributes = self.attributes + (self.bounds.attributes() if self.bounds else [])
        return (f"__attribute__(({', '.join(attributes)})) " if attributes else "") + self.signature.declare(self.name)

    def prototype(self) -> str:
        # C++ would mangle the name of a static function, even inside `extern "C"`.
        label = f' __asm__("{self.name}")' if self.linkage is Linkage.STATIC else ""
        return f"{self.linkage.value} {self.declaration()}{label};".lstrip()

    def definition(self) -> str:
        ending = "*p = sum;" if self.signature.result == "void" else "return sum;"
        variables = [f"{variable.declaration(is_hip=True)};" for variable in self.own_lds]
        lines = [*variables, "int sum = 0;", self.signature.prologue, *self.statements, ending]
        body = "".join(f"    {line}\n" for line in lines if line)
        return f"{self.linkage.value} {self.declaration()} {{\n{body}}}".lstrip()


@dataclass
class File:
    name: str
    # Where this is false, `struct Ray` is only declared.
    defines_ray: bool
    variables: list[str] = field(default_factory=list)
    # What follows the device code in HIP.
    host_code: list[str] = field(default_factory=list)

    @property
    def is_cpp(self) -> bool:
        return self.name.endswith(".cpp")

    @property
    def object_name(self) -> str:
        return self.name.split(".")[0] + ".o"


@dataclass
class Program:
    # In the order of the link.
    files: list[File]
    is_hip: bool = False
    functions: list[Function] = field(default_factory=list)
    declarations: list[str] = field(default_factory=list)
    cpp_declarations: list[str] = field(default_factory=list)
    # The symbols that each marked call can reach, and those that the two kernels above call.
    pointer_targets: dict[str, list[str]] = field(default_factory=dict)
    lds: dict[str, LdsVariable] = field(default_factory=dict)
    # The leaves that index vectors at run time, and the files that define them.
    indexing_functions: dict[str, int] = field(default_factory=dict)
    # What the manifest says.
    recursion_depths: dict[str, int] = field(default_factory=dict)
    declared_targets: dict[str, list[str]] = field(default_factory=dict)

    @property
    def kernels(self) -> list[Function]:
        return [function for function in self.functions if function.is_kernel]

    def source(self, index: int) -> str:
        file = self.files[index]
        defined = [
            function
            for function in self.functions
            if (file.is_cpp or self.is_hip if function.linkage is Linkage.INLINE else function.file == index)
        ]
        hip_kernels = [function for function in defined if self.is_hip and function.is_kernel]
        defined = [function for function in defined if function not in hip_kernels]
        own_names = {function.name for function in defined}
        lines = ["struct Ray { int a, b; };" if file.defines_ray else "struct Ray;", "struct Block { int a[24]; };"]
        lines += [function.prototype() for function in defined if function.linkage is not Linkage.METHOD]
        lines += [
            f"{function.signature.declare(function.name)};"
            for function in self.functions
            if function.linkage in (Linkage.EXTERNAL, Linkage.WEAK)
            and function.name not in own_names
            and not function.is_kernel
        ]
        lines += self.declarations + (self.cpp_declarations if file.is_cpp else []) + file.variables
        lines += [each.at_file_scope(index, is_hip=self.is_hip) for each in self.lds.values() if index in each.files]
        lines += [function.definition() for function in defined]
        if self.is_hip:
            lines = [*HIP_OPENING, *lines, "#pragma clang attribute pop"]
            lines += [*map(Function.definition, hip_kernels), *file.host_code]
        if file.is_cpp or self.is_hip:
            lines = ['extern "C" {', *lines, "}"]
        return "\n".join(lines) + "\n"

    def manifest(self) -> str | None:
        """The manifest, as the JSON subset of YAML. Entries are optional, since the link may drop a function."""
        if not self.recursion_depths and not self.declared_targets:
            return None
        functions = {name: {"indirect": targets, "optional": True} for name, targets in self.declared_targets.items()}
        recursion = [
            {"through": name, "depth": depth, "optional": True} for name, depth in self.recursion_depths.items()
        ]
        return json.dumps({"functions": functions, "recursion": recursion}, indent=2) + "\n"
