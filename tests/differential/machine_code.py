"""Reads from a finished code object which functions refer to which, and the LDS addresses that each one uses."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from .build import HarnessError, run, tool
from .elf import STT_FUNC, Elf
from .oracle import reachable
from .program import DYNAMIC_LDS_TAG, FIRST_LDS_TAG

WORD = 0xFFFFFFFF
# No instruction runs after one of these, except at a branch's target.
ENDS_FLOW = ("s_branch", "s_endpgm", "s_setpc_b64", "s_set_pc_i64")
# The first operand of these is a source.
WRITES_NO_OPERAND = ("s_cmp_", "s_cmpk_", "s_bitcmp", "s_setpc_b64", "s_set_pc_i64")


class Instruction(NamedTuple):
    address: int
    mnemonic: str
    operands: list[str]

    def writes(self, sgpr: str) -> bool:
        if self.mnemonic.startswith(WRITES_NO_OPERAND):
            return False
        span = re.fullmatch(r"s\[(\d+):(\d+)\]", self.operands[0])
        return int(span[1]) <= int(sgpr[1:]) <= int(span[2]) if span else self.operands[0] == sgpr


class LdsUse(NamedTuple):
    tag: int
    # `None` where the code loads it: from the table that the compiler's own layout may have, or from a spill.
    address: int | None


def signed(value: int, bits: int) -> int:
    sign = 1 << bits - 1
    return (value + sign) % (2 * sign) - sign


def number(operand: str) -> int:
    """An operand as in `-4`, `0x40` or `lit64(0x40)`."""
    return int(operand.rpartition("(")[2].rstrip(")"), 0)


class Body:
    """The instructions of one function."""

    def __init__(self, instructions: list[Instruction]) -> None:
        self.instructions = instructions
        self.predecessors: dict[int, list[int]] = defaultdict(list)
        index_at = {instruction.address: index for index, instruction in enumerate(instructions)}
        for index, (address, mnemonic, operands) in enumerate(instructions):
            if mnemonic not in ENDS_FLOW:
                self.predecessors[index + 1].append(index)
            if mnemonic.startswith(("s_branch", "s_cbranch_")):
                self.predecessors[index_at[address + 4 + 4 * signed(number(operands[0]), 16)]].append(index)

    def references(self) -> Iterator[int]:
        """The addresses that it makes by adding a constant to the program counter."""
        for index, (address, mnemonic, _) in enumerate(self.instructions):
            if mnemonic in ("s_getpc_b64", "s_get_pc_i64"):
                addition = next(later for later in self.instructions[index:] if later.mnemonic.startswith("s_add"))
                yield address + 4 + signed(number(addition.operands[2]), 32)

    def values(self, sgpr: str, index: int) -> set[int | None]:
        """What a register may hold before an instruction, by any path. `None` stands for a value from memory."""

        def earlier(later: int) -> list[int]:
            return [] if self.instructions[later].writes(sgpr) else self.predecessors[later]

        writers = [
            each for each in reachable(self.predecessors[index], earlier) if self.instructions[each].writes(sgpr)
        ]
        if not writers:
            raise HarnessError(f"nothing sets {sgpr} for the LDS address at {self.instructions[index].address:#x}")
        return {value for writer in writers for value in self.results(writer)}

    def results(self, index: int) -> set[int | None]:
        address, mnemonic, operands = self.instructions[index]
        if mnemonic == "s_mov_b32":
            return self.values(operands[1], index) if operands[1][0] == "s" else {number(operands[1]) & WORD}
        if mnemonic == "s_movk_i32":
            return {signed(number(operands[1]), 16) & WORD}
        if mnemonic == "s_add_i32" and operands[2][0] != "s":
            bases = self.values(operands[1], index) if operands[1][0] == "s" else {number(operands[1])}
            return {None if base is None else (base + number(operands[2])) & WORD for base in bases}
        if mnemonic.startswith(("s_load_", "v_readfirstlane_", "v_readlane_")):
            return {None}
        raise HarnessError(f"an LDS address comes from {mnemonic} at {address:#x}, which the test cannot follow")

    def lds_uses(self) -> Iterator[LdsUse]:
        for index, (_, mnemonic, operands) in enumerate(self.instructions):
            if mnemonic == "s_cmp_eq_u32" and operands[1].startswith("0x"):
                tag = number(operands[1])
                if FIRST_LDS_TAG <= tag <= DYNAMIC_LDS_TAG:
                    yield from (LdsUse(tag, address) for address in self.values(operands[0], index))


@dataclass(frozen=True)
class MachineCode:
    # Both are by a function's address. Folded functions have several names, and private copies share one.
    names: dict[int, set[str]]
    bodies: dict[int, Body]

    def lds_uses(self, entries: set[str], reached: set[str]) -> set[LdsUse]:
        """Those in `entries`, and in the functions named in `reached` that the code leads to from there."""

        def callees(function: int) -> list[int]:
            return [target for target in self.bodies[function].references() if reached & self.names.get(target, set())]

        starts = [address for address, names in self.names.items() if names & entries]
        return {use for function in reachable(starts, callees) for use in self.bodies[function].lds_uses()}


def read_machine_code(code_object: Path) -> MachineCode:
    names = defaultdict(set)
    for symbol in Elf(code_object).defined_symbols():
        if symbol.kind == STT_FUNC:
            names[symbol.value].add(symbol.name)
    text = run(code_object.parent, [tool("llvm-objdump-22"), "--disassemble", code_object.name])
    parts = re.split(r"^([0-9a-f]+) <.+>:$", text, flags=re.MULTILINE)
    bodies = {}
    for start, listing in zip(parts[1::2], parts[2::2], strict=True):
        lines = re.findall(r"^\t(\w+) *(.*?) *// ([0-9A-F]+):", listing, re.MULTILINE)
        instructions = [Instruction(int(at, 16), mnemonic, rest.split(", ")) for mnemonic, rest, at in lines]
        bodies[int(start, 16)] = Body(instructions)
    return MachineCode(dict(names), bodies)
