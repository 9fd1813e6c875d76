"""The source files of a project, and their text. They need none of HIP's headers.

Each definition of a function or variable holds a number of its own, its mark. The marks in the finished code thus tell
which definition of a weak symbol won.
"""

from dataclasses import dataclass, field
from enum import Enum, auto

# Every mark starts with these hexadecimal digits, and no other constant does.
MARK_PREFIX = "0x5eed"
TABLE_SECTION = "table"
# The mangled name of the static variable in the header's inline function.
INLINE_STATIC = "_ZZ7countedvE5calls"

HEADERS = {
    "host.h": "",
    "device.h": """\
// This keeps the device's half of a compile busy, so that it ends last when the halves run side by side.
constexpr int spin(int rounds) { int sum = 0; for (int i = 0; i < rounds; i++) sum ^= i; return sum; }
static_assert(spin(20000) >= 0, "");
""",
    "common.h": f"""\
#define DEVICE __attribute__((device))
#define BOTH __attribute__((host, device))
#define KERNEL __attribute__((global))
#define WEAK __attribute__((weak))
#ifdef __HIP_DEVICE_COMPILE__
#include "device.h"
#define MARK(mark) ({{ int value; asm volatile("s_mov_b32 %0, " #mark : "=s"(value)); value; }})
#else
#include "host.h"
#define MARK(mark) mark
#endif

struct dim3 {{ unsigned x, y, z; }};
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
extern "C" int hipMemcpyToSymbol(const void *);
extern "C" int printf(const char *, ...);
#define LAUNCH(kernel) hipLaunchKernel((const void *)kernel, {{}}, {{}}, nullptr, 0, nullptr)

DEVICE inline __attribute__((noinline)) int counted() {{
  static volatile int calls;
  return calls = calls + MARK({MARK_PREFIX}ff00);
}}
template <int N> KERNEL void instance(int *out) {{ *out = N + MARK({MARK_PREFIX}ff01); }}
""",
}


class Feature(Enum):
    """What a file may have besides its kernel, its device function and its host function."""

    STATIC_KERNEL = auto()
    TEMPLATE_KERNEL = auto()
    VARIABLE = auto()
    CONSTANT = auto()
    MANAGED_VARIABLE = auto()
    WEAK_VARIABLE = auto()
    USED_VARIABLE = auto()
    TABLE_ROW = auto()
    TABLE_WALK = auto()
    INLINE_CALL = auto()
    LDS = auto()
    WARNING = auto()


class Mistake(Enum):
    """What makes a command fail, with or without kdlink."""

    DEVICE_SYNTAX = auto()
    HOST_SYNTAX = auto()
    UNDEFINED_CALLEE = auto()
    SECOND_DEFINITION = auto()


@dataclass
class Unit:
    number: int
    features: set[Feature]
    has_main: bool = False
    # The numbers of the files whose device function, or host function, this one calls.
    device_callees: list[int] = field(default_factory=list)
    host_callees: list[int] = field(default_factory=list)
    # A hook is a function for both host and device, which several files may define.
    weak_hooks: list[int] = field(default_factory=list)
    strong_hooks: list[int] = field(default_factory=list)
    called_hooks: list[int] = field(default_factory=list)
    mistake: Mistake | None = None

    @property
    def stem(self) -> str:
        return f"unit{self.number}"


class Source:
    """The text of one unit."""

    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.marks = 0
        self.definitions = ['#include "common.h"']
        # What the unit's kernel adds up, and what its host code does when the program ends.
        self.terms = [f"function{unit.number}(out)"]
        self.uses = [f"LAUNCH(kernel{unit.number});"]
        self.add_calls()
        self.add_hooks()
        for feature in Feature:
            if feature in unit.features:
                self.add_feature(feature)
        if unit.mistake:
            self.add_mistake(unit.mistake)

    def mark(self) -> str:
        self.marks += 1
        return f"{MARK_PREFIX}{self.unit.number:02x}{self.marks:02x}"

    def add_calls(self) -> None:
        for callee in self.unit.device_callees:
            self.definitions.append(f"DEVICE int function{callee}(int *);")
            self.terms.append(f"function{callee}(out)")
        for callee in self.unit.host_callees:
            self.definitions.append(f"void host{callee}();")
            self.uses.append(f"host{callee}();")

    def add_hooks(self) -> None:
        for binding, hooks in (("WEAK ", self.unit.weak_hooks), ("", self.unit.strong_hooks)):
            self.definitions += [f"BOTH {binding}int hook{hook}() {{ return MARK({self.mark()}); }}" for hook in hooks]
        for hook in self.unit.called_hooks:
            self.definitions.append(f"BOTH int hook{hook}();")
            self.terms.append(f"hook{hook}()")
            self.uses.append(f'printf("hook{hook} %x\\n", hook{hook}());')

    def add_variable(self, attributes: str, name: str) -> None:
        self.definitions.append(f"__attribute__(({attributes})) int {name} = {self.mark()};")
        self.terms.append(name)
        self.uses.append(f"hipMemcpyToSymbol(&{name});")

    def add_feature(self, feature: Feature) -> None:
        number = self.unit.number
        match feature:
            case Feature.STATIC_KERNEL:
                self.definitions.append(f"static KERNEL void namesake(int *out) {{ *out = MARK({self.mark()}); }}")
                self.uses.append("LAUNCH(namesake);")
            case Feature.TEMPLATE_KERNEL:
                self.uses.append(f"LAUNCH(instance<{number % 2}>);")
            case Feature.VARIABLE:
                self.add_variable("device", f"variable{number}")
            case Feature.CONSTANT:
                self.add_variable("constant", f"constant{number}")
            case Feature.MANAGED_VARIABLE:
                self.definitions.append(f"__attribute__((managed)) int managed{number} = {self.mark()};")
                self.terms.append(f"managed{number}")
            case Feature.WEAK_VARIABLE:
                self.add_variable("device, weak", "setting")
            case Feature.USED_VARIABLE:
                self.definitions.append(f"__attribute__((device, used)) int kept{number} = {self.mark()};")
            case Feature.TABLE_ROW:
                attributes = f'device, used, section("{TABLE_SECTION}")'
                self.definitions.append(f"static __attribute__(({attributes})) int row = {self.mark()};")
            case Feature.TABLE_WALK:
                start, stop = f"__start_{TABLE_SECTION}", f"__stop_{TABLE_SECTION}"
                self.definitions += [
                    f'extern "C" DEVICE int {start}[], {stop}[];',
                    f'__attribute__((device, used, section("{TABLE_SECTION}"))) int row{number} = {self.mark()};',
                ]
                self.terms.append(f"({{ int sum = 0; for (int *r = {start}; r != {stop}; r++) sum += *r; sum; }})")
            case Feature.INLINE_CALL:
                self.terms.append("counted()")
            case Feature.LDS:
                self.definitions.append("#define HAS_LDS")
            case Feature.WARNING:
                self.definitions.append("#warning both halves say this")

    def add_mistake(self, mistake: Mistake) -> None:
        match mistake:
            case Mistake.DEVICE_SYNTAX:
                self.definitions.append("#ifdef __HIP_DEVICE_COMPILE__\n#error on the device\n#endif")
            case Mistake.HOST_SYNTAX:
                self.definitions.append("#ifndef __HIP_DEVICE_COMPILE__\n#error on the host\n#endif")
            case Mistake.UNDEFINED_CALLEE:
                self.definitions.append("DEVICE int nowhere();")
                self.terms.append("nowhere()")
            case Mistake.SECOND_DEFINITION:
                self.definitions.append("DEVICE int function0(int *) { return 0; }")

    def text(self) -> str:
        number = self.unit.number
        own_code = f"""
DEVICE int function{number}(int *in) {{
#ifdef HAS_LDS
  __attribute__((shared)) volatile int tile[64];
  tile[in[1]] = in[2];
  in[3] = tile[in[4]];
#endif
  return in[0] + MARK({self.mark()});
}}
extern "C" KERNEL void kernel{number}(int *out) {{ *out = {" + ".join(self.terms)}; }}
void host{number}() {{}}
// A destructor runs whenever its file is in the program, and after all code is registered.
__attribute__((destructor)) static void use() {{ {" ".join(self.uses)} }}
"""
        return "\n".join(self.definitions) + own_code + ("int main() {}\n" if self.unit.has_main else "")
