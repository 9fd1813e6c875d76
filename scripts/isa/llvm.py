"""LLVM as an oracle: operands from release 22's C++ API, text from the C API of 22 or 23."""

import ctypes
import functools
import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
TOOLS = Path(os.environ.get("KDLINK_TOOLS", "/opt/kdlink-tools"))


def _config(*flags):
    return subprocess.check_output(["llvm-config-22", *flags], text=True).split()


def _load_llvm(path):
    library = ctypes.CDLL(str(path))
    for part in ("TargetInfo", "TargetMC", "Disassembler"):
        library[f"LLVMInitializeAMDGPU{part}"]()
    library.LLVMCreateDisasmCPUFeatures.restype = ctypes.c_void_p
    return library


def _load_probe():
    source = HERE / "probe.cpp"
    built = HERE.parents[1] / "target" / "isa-probe.so"
    if not built.exists() or built.stat().st_mtime < source.stat().st_mtime:
        built.parent.mkdir(exist_ok=True)
        flags = _config("--cxxflags", "--ldflags", "--libs")
        subprocess.check_call(["c++", "-O1", "-shared", "-fPIC", source, "-o", built, *flags])
    probe = ctypes.CDLL(str(built))
    probe.probe_open.restype = ctypes.c_void_p
    for question in (
        probe.probe_decode,
        probe.probe_describe,
        probe.probe_encode,
        probe.probe_print,
    ):
        question.restype = ctypes.c_char_p
    probe.catch_crashes()
    return probe


# Release 23 goes first, because it needs the newer libstdc++ that lies beside it.
RELEASES = {
    23: _load_llvm(TOOLS / "clang-23/lib/libLLVM-23.so"),
    22: _load_llvm(Path(_config("--libdir")[0]) / "libLLVM.so"),
}
PROBE = _load_probe()


class Register(NamedTuple):
    file: str  # "v", "a" or "s"
    first: int
    count: int
    half: str  # "LO16", "HI16" or ""


class Decoded(NamedTuple):
    length: int
    opcode: int
    operands: list  # LLVM's register names, and "#N" for numbers


class Description(NamedTuple):
    definitions: int  # the first operands are the written ones
    tied: set
    reads: list
    writes: list


@functools.cache
def register(name):
    """The numbered register or tuple that LLVM calls `name`, if it is one."""
    found = re.match(r"([VAS])GPR(\d+)(?:_(LO16|HI16))?", name)
    return found and Register(found[1].lower(), int(found[2]), name.count("GPR"), found[3] or "")


def _features(processor, wave):
    # From gfx11 the hardware has 16-bit registers, whether or not LLVM shows them by default.
    has_halves = re.match(r"gfx1[1-9]", processor)
    return (f"+wavefrontsize{wave}" + ",+real-true16" * bool(has_halves)).encode()


class Printer:
    """One processor's disassembler, giving text. Instructions are little-endian integers."""

    def __init__(self, processor, wave, release=22):
        library = RELEASES[release]
        self._print = library.LLVMDisasmInstruction
        self._context = ctypes.c_void_p(
            library.LLVMCreateDisasmCPUFeatures(
                b"amdgcn-amd-amdhsa",
                processor.encode(),
                _features(processor, wave),
                None,
                0,
                None,
                None,
            )
        )

    def text(self, bits):
        """The length and then the assembly, or nothing."""
        return PROBE.probe_print(self._print, self._context, bits.to_bytes(32, "little")).decode()


class Oracle(Printer):
    """One processor's disassembler, giving operands too."""

    def __init__(self, processor, wave):
        super().__init__(processor, wave)
        self._probe = ctypes.c_void_p(
            PROBE.probe_open(processor.encode(), _features(processor, wave))
        )

    def raw(self, bits):
        return PROBE.probe_decode(self._probe, bits.to_bytes(32, "little"))

    def decode(self, bits):
        words = self.raw(bits).decode().split()
        return Decoded(int(words[0]), int(words[1]), words[2:]) if words else None

    def describe(self, opcode):
        parts = [p.split() for p in PROBE.probe_describe(self._probe, opcode).decode().split(";")]
        return Description(int(parts[0][0]), {int(i) for i in parts[1]}, *parts[2:])

    def examples(self):
        """An instruction for each opcode of this processor, from LLVM's encoder."""
        for opcode in range(PROBE.probe_opcodes(self._probe)):
            if encoded := PROBE.probe_encode(self._probe, opcode):
                bits = int.from_bytes(bytes.fromhex(encoded.decode()), "little")
                if self.raw(bits).split()[1:2] == [b"%d" % opcode] and self.text(bits):
                    yield bits
