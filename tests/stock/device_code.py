"""Reads the code objects in a host file, with LLVM's tools."""

import hashlib
import json
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from differential.build import run, tool

from .units import INLINE_STATIC, MARK_PREFIX, TABLE_SECTION

COMPRESSED_MAGIC = b"CCOB"
BUNDLE_START = re.compile(rb"__CLANG_OFFLOAD_BUNDLE__|CCOB[\x01-\x03]\x00")


@dataclass(frozen=True)
class CodeObject:
    # Its id in the bundle, which names the GPU.
    entry: str
    is_compressed: bool
    # For each kernel, the marks in its code and in all that it calls.
    kernels: dict[str, list[str]]
    # The kernels that the metadata note lists. The runtime knows only those.
    noted_kernels: list[str]
    # The type, binding and visibility of each dynamic symbol, and a variable's initial value.
    exports: dict[str, str]
    table: str
    copies_of_inline_static: int
    # A hash of the machine code and the descriptors.
    digest: str


class Elf:
    """What llvm-readobj says of one ELF file."""

    def __init__(self, path: Path) -> None:
        options = ["--elf-output-style=JSON", "--sections", "--symbols", "--dyn-symbols"]
        (listing,) = json.loads(run(path.parent, [tool("llvm-readobj-22"), *options, path.name]))
        self.data = path.read_bytes()
        self.sections: list[dict[str, Any]] = [entry["Section"] for entry in listing["Sections"]]
        self.symbols: list[dict[str, Any]] = [entry["Symbol"] for entry in listing["Symbols"]]
        self.dynamic_symbols: list[dict[str, Any]] = [entry["Symbol"] for entry in listing["DynamicSymbols"][1:]]

    def contents(self, section: dict[str, Any]) -> bytes:
        if section["Type"]["Name"] == "SHT_NOBITS":
            return bytes(section["Size"])
        return self.data[section["Offset"] :][: section["Size"]]

    def named_contents(self, name: str) -> bytes:
        return b"".join(self.contents(section) for section in self.sections if section["Name"]["Name"] == name)

    def describe(self, symbol: dict[str, Any]) -> str:
        words = [symbol["Type"]["Name"], symbol["Binding"]["Name"], f"visibility {symbol['Other']['Value']}"]
        if symbol["Type"]["Name"] == "Object" and not symbol["Name"]["Name"].endswith(".kd"):
            section = self.sections[symbol["Section"]["Value"]]
            words.append(self.contents(section)[symbol["Value"] - section["Address"] :][: symbol["Size"]].hex())
        return ", ".join(words)


def read_host_file(path: Path) -> list[CodeObject]:
    """The code objects of every fat binary in a program, library or object, in the order of the file."""
    with tempfile.TemporaryDirectory(prefix="kdlink-read-") as name:
        folder = Path(name)
        host_files = [path]
        if path.suffix == ".a":
            run(folder, [tool("llvm-ar-22"), "x", str(path)])
            host_files = sorted(folder.iterdir())
        # Under -flto an archive's members may be bitcode, which holds no fat binary.
        elf_files = [Elf(file) for file in host_files if file.read_bytes().startswith(b"\x7fELF")]
        bundles = [bundle for elf in elf_files for bundle in split_bundles(elf.named_contents(".hip_fatbin"))]
        return [code_object for bundle in bundles for code_object in read_bundle(folder, bundle)]


def split_bundles(section: bytes) -> list[bytes]:
    starts = [match.start() for match in BUNDLE_START.finditer(section) if match.start() % 8 == 0]
    return [section[start:end] for start, end in zip(starts, [*starts[1:], len(section)], strict=False)]


def without_padding(bundle: bytes) -> bytes:
    """The bundler refuses a compressed bundle that is followed by padding."""
    if not bundle.startswith(COMPRESSED_MAGIC):
        return bundle
    version = bundle[4]
    if version > 1:
        return bundle[: int.from_bytes(bundle[8 : 12 if version == 2 else 16], "little")]
    # clang 18 writes no size, so the end is found from the blocks of the zstd frame (RFC 8878, 3.1.1).
    frame = 20
    flags = bundle[frame + 4]
    is_single_segment = flags >> 5 & 1
    end = frame + 5 + (1 - is_single_segment) + (is_single_segment, 2, 4, 8)[flags >> 6]
    is_last = False
    while not is_last:
        header = int.from_bytes(bundle[end : end + 3], "little")
        is_last, is_one_byte_repeated = bool(header & 1), header >> 1 & 3 == 1
        end += 3 + (1 if is_one_byte_repeated else header >> 3)
    return bundle[:end]


def read_bundle(folder: Path, bundle: bytes) -> Iterator[CodeObject]:
    (folder / "bundle").write_bytes(without_padding(bundle))
    bundler = [tool("clang-offload-bundler-22"), "--type=o", "--input=bundle"]
    for entry in sorted(run(folder, [*bundler, "--list"]).split()):
        if not entry.startswith("host-"):
            run(folder, [*bundler, "--unbundle", f"--targets={entry}", "--output=code"])
            yield read_code_object(folder / "code", entry, bundle.startswith(COMPRESSED_MAGIC))


def read_code_object(path: Path, entry: str, is_compressed: bool) -> CodeObject:
    elf = Elf(path)
    # LLVM 18 sometimes leaves a dynamic symbol for a function's LDS variable, which no host can use.
    usable = [symbol for symbol in elf.dynamic_symbols if not symbol["Name"]["Name"].endswith("E4tile")]
    exports = {symbol["Name"]["Name"]: elf.describe(symbol) for symbol in usable}
    kernels = {it["Name"]["Name"]: it["Value"] for it in elf.dynamic_symbols if it["Name"]["Name"] + ".kd" in exports}
    functions = read_functions(path)
    notes = run(path.parent, [tool("llvm-readelf-22"), "--notes", path.name])
    return CodeObject(
        entry=entry,
        is_compressed=is_compressed,
        kernels={name: reachable_marks(functions, address) for name, address in kernels.items()},
        noted_kernels=sorted(re.findall(r"\.symbol: +(\S+)\.kd", notes)),
        exports=exports,
        table=elf.named_contents(TABLE_SECTION).hex(" ", 4),
        copies_of_inline_static=sum(symbol["Name"]["Name"].startswith(INLINE_STATIC) for symbol in elf.symbols),
        digest=hashlib.sha256(elf.named_contents(".text") + elf.named_contents(".rodata")).hexdigest()[:12],
    )


@dataclass(frozen=True)
class Function:
    marks: set[str]
    # The addresses that its code forms. Those of functions are its callees.
    addresses: set[int]


def read_functions(path: Path) -> dict[int, Function]:
    _, *parts = re.split(r"(?m)^([0-9a-f]{16}) <.*>:$", run(path.parent, [tool("llvm-objdump-22"), "-d", path.name]))
    # s_getpc_b64 gives the address of the next instruction, which adds the distance.
    additions = re.compile(r"s_getpc_b64 .*\n\s*s_add_u32 \w+, \w+, (?:lit\()?([-\w]+)\)?\s*// ([0-9A-F]+):")
    return {
        int(start, 16): Function(
            marks=set(re.findall(rf"s_mov_b32 \w+, ({MARK_PREFIX}\w+)", code)),
            addresses={(int(place, 16) + int(distance, 0)) % 2**32 for distance, place in additions.findall(code)},
        )
        for start, code in zip(parts[::2], parts[1::2], strict=True)
    }


def reachable_marks(functions: dict[int, Function], kernel: int) -> list[str]:
    """This is the same whether a callee was inlined or not."""
    reached, waiting = set(), [kernel]
    while waiting:
        address = waiting.pop()
        if address in functions and address not in reached:
            reached.add(address)
            waiting += functions[address].addresses
    return sorted({mark for address in reached for mark in functions[address].marks})
