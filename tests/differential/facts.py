"""Reads each function's own figures and calls from the tools' output.

Calls come from the optimised IR and the generator's lists, frames from the compiler's remarks, and registers from
llvm-objdump. All are read from the objects before the link, so folding and version scripts cannot blur an identity.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

from .build import Build, HarnessError, Unit
from .elf import STB_LOCAL, STB_WEAK, STT_FUNC, Elf
from .program import FINI_KERNEL, INIT_KERNEL, LDS_MARK, POINTER_CALL_MARK, Program


class FunctionId(NamedTuple):
    unit: int
    symbol: str


@dataclass(frozen=True)
class Facts:
    """What one function uses, without its callees."""

    vgprs: int
    agprs: int
    numbered_sgprs: int
    uses_vcc: bool
    uses_flat_scratch: bool
    indexes_registers: bool
    frame: int
    # The part of it that its instructions can reach.
    touched_frame: int
    uses_alloca: bool
    lds_variables: frozenset[str]
    traps: bool
    direct_callees: frozenset[FunctionId]
    pointer_callees: frozenset[FunctionId]

    @property
    def callees(self) -> frozenset[FunctionId]:
        return self.direct_callees | self.pointer_callees


class Symbols:
    """Resolves names as a linker does."""

    def __init__(self, units: list[Unit]) -> None:
        self.locals: set[FunctionId] = set()
        self.globals: dict[str, FunctionId] = {}
        for index, unit in enumerate(units):
            for symbol in Elf(unit.native_object).defined_symbols():
                function = FunctionId(index, symbol.name)
                if symbol.kind != STT_FUNC:
                    continue
                if symbol.binding == STB_LOCAL:
                    self.locals.add(function)
                elif symbol.binding != STB_WEAK or symbol.name not in self.globals:
                    self.globals[symbol.name] = function

    def kept(self) -> list[FunctionId]:
        return sorted(self.locals | set(self.globals.values()))

    def callee(self, unit: int, symbol: str) -> FunctionId:
        local = FunctionId(unit, symbol)
        return local if local in self.locals else self.globals[symbol]

    def pointer_target(self, name: str) -> FunctionId:
        """The generator gives each target a name of its own, to which LTO may add a suffix.

        A variadic function may also have a copy with a suffix, which is never what a pointer means.
        """
        namesakes = [function for function in self.kept() if function.symbol.split(".")[0] == name]
        (target,) = [function for function in namesakes if function.symbol == name] or namesakes
        return target


def register_count(prefix: str, instructions: str) -> int:
    """One more than the highest register that is named, alone as in `v7` or in a range as in `v[4:7]`."""
    numbers = re.findall(rf"\b{prefix}(?:\[\d+:)?(\d+)\b", instructions)
    return max(map(int, numbers), default=-1) + 1


def touched_bytes(instructions: str) -> int | None:
    """Where the last access ends, in a function that names its stack pointer only as the base of accesses."""
    ends = []
    for line in re.findall(r"^.*\bs32\b.*$", instructions, re.MULTILINE):
        access = re.match(r"\s*(?:scratch|buffer)_(?:load|store)_(\w+) .*\boff\b.*\bs32\b(?: offset:(\d+))?", line)
        if not access:
            return None
        bits, dwords = re.fullmatch(r"(?:d16_(?:hi_)?)?[bui](\d+)", access[1]), re.fullmatch(r"dwordx(\d+)", access[1])
        size = int(bits[1]) // 8 if bits else 4 * int(dwords[1]) if dwords else 4
        size = 1 if "byte" in access[1] else 2 if "short" in access[1] else size
        ends.append(int(access[2] or 0) + size)
    return max(ends, default=None)


def counted_vgprs(listing: str, symbol: str) -> int:
    """The compiler's own count for a leaf. An instruction that indexes a vector names only its first register."""
    count = re.search(rf"^{symbol}:.*?^; NumVgprs: (\S+)", listing, re.MULTILINE | re.DOTALL)
    if not count:
        raise HarnessError(f"the compiler's listing has no register count for {symbol}")
    return int(count[1])


class UnitText:
    """What the tools said about one unit, by symbol."""

    def __init__(self, unit: Unit) -> None:
        if re.search(r"<unknown>|^\s+\.long ", unit.disassembly, re.MULTILINE):
            raise HarnessError(f"llvm-objdump cannot decode all of {unit.native_object.name}")
        parts = re.split(r"^[0-9a-f]+ <(.+)>:$", re.sub(r"//.*", "", unit.disassembly), flags=re.MULTILINE)
        self.instructions: dict[str, str] = dict(zip(parts[1::2], parts[2::2], strict=True))
        self.ir: dict[str, str] = dict(re.findall(r"^define [^@]*@([\w.]+)\(.*\n((?:.*\n)*?)}", unit.log, re.MULTILINE))
        remarks = re.findall(r"(\d+) stack bytes in function '(.+?)'", unit.log)
        self.frames: dict[str, int] = {symbol: int(size) for size, symbol in remarks}


def read_facts(build: Build, program: Program, symbols: Symbols) -> dict[FunctionId, Facts]:
    texts = [UnitText(unit) for unit in build.units]

    def read(function: FunctionId) -> Facts:
        text, symbol = texts[function.unit], function.symbol
        ir, instructions = text.ir[symbol], text.instructions[symbol]
        # The callee is the first name before a parenthesis. Inline assembly has a quotation mark before any.
        callees = re.findall(r'\bcall [^"\n]*?([@%][\w.]+)\(', ir)
        direct = {callee[1:] for callee in callees if callee[0] == "@" and not callee.startswith("@llvm.")}
        sites = [symbol] if symbol in (INIT_KERNEL, FINI_KERNEL) else re.findall(rf"{POINTER_CALL_MARK}(\w+)", ir)
        if not sites and any(callee[0] == "%" for callee in callees):
            raise HarnessError(f"{symbol} has an indirect call that the generator did not mark")
        indexes_registers = symbol in program.indexing_functions
        return Facts(
            vgprs=max(
                register_count("v", instructions), counted_vgprs(build.listing, symbol) if indexes_registers else 0
            ),
            agprs=register_count("a", instructions),
            numbered_sgprs=register_count("s", instructions),
            uses_vcc=bool(re.search(r"\bvcc", instructions)),
            uses_flat_scratch=bool(re.search(r"\bflat_scratch", instructions)),
            indexes_registers=indexes_registers,
            frame=text.frames[symbol],
            touched_frame=touched_bytes(instructions) or text.frames[symbol],
            uses_alloca=bool(re.search(r"= alloca [^,]+, i\d+ %", ir)),
            lds_variables=frozenset(re.findall(rf"{LDS_MARK}(\w+)", ir)),
            traps="s_trap" in instructions,
            direct_callees=frozenset(symbols.callee(function.unit, callee) for callee in direct),
            pointer_callees=frozenset(
                symbols.pointer_target(name) for site in sites for name in program.pointer_targets[site]
            ),
        )

    return {function: read(function) for function in symbols.kept()}
