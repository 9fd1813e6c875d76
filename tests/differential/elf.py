"""Reads the symbols, kernel descriptors and metadata notes of an AMD GPU ELF file."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

from .gpus import Agprs, Gpu

SHT_SYMTAB, SHT_NOTE = 2, 7
SHF_EXECINSTR = 4
STT_FUNC = 2
STB_LOCAL, STB_WEAK = 0, 2
NT_AMDGPU_METADATA = 32


class Section(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int


class Symbol(NamedTuple):
    name: str
    binding: int
    kind: int
    section: int
    value: int


@dataclass(frozen=True)
class Allocation:
    """What a kernel is given. Where the descriptor and the note both have a figure, this is the smaller."""

    vector_registers: int
    vgpr_block: int
    # Where AGPRs start, if they share the file of the VGPRs.
    accum_offset: int | None
    # From gfx10 on, every wave has all SGPRs.
    sgprs: int | None
    scratch: int
    has_dynamic_stack: bool
    is_scratch_enabled: bool
    lds: int
    threads: int


def unpack_message(stream: BytesIO) -> Any:
    """One value of the part of MessagePack that metadata notes use."""

    def number(size: int) -> int:
        return int.from_bytes(stream.read(size), "big")

    tag = number(1)
    if tag < 0x80:
        return tag
    if tag < 0x90 or tag in (0xDE, 0xDF):
        length = tag - 0x80 if tag < 0x90 else number(2 << tag - 0xDE)
        return {unpack_message(stream): unpack_message(stream) for _ in range(length)}
    if tag < 0xA0 or tag in (0xDC, 0xDD):
        length = tag - 0x90 if tag < 0xA0 else number(2 << tag - 0xDC)
        return [unpack_message(stream) for _ in range(length)]
    if tag < 0xC0 or tag in (0xD9, 0xDA, 0xDB):
        return stream.read(tag - 0xA0 if tag < 0xC0 else number(1 << tag - 0xD9)).decode()
    if tag in (0xC2, 0xC3):
        return tag == 0xC3
    if 0xCC <= tag <= 0xCF:
        return number(1 << tag - 0xCC)
    raise ValueError(f"unexpected MessagePack tag {tag:#x}")


class Elf:
    def __init__(self, path: Path) -> None:
        self.data = path.read_bytes()
        (table,) = struct.unpack_from("<Q", self.data, 40)
        entry_size, count = struct.unpack_from("<HH", self.data, 58)
        self.sections = [
            Section(*struct.unpack_from("<IIQQQQI", self.data, table + index * entry_size)) for index in range(count)
        ]

    def contents(self, section: Section) -> bytes:
        return self.data[section.offset : section.offset + section.size]

    def code(self) -> bytes:
        return b"".join(self.contents(section) for section in self.sections if section.flags & SHF_EXECINSTR)

    def code_size(self) -> int:
        return sum(section.size for section in self.sections if section.flags & SHF_EXECINSTR)

    def defined_symbols(self) -> Iterator[Symbol]:
        table = next(section for section in self.sections if section.kind == SHT_SYMTAB)
        names = self.contents(self.sections[table.link])
        for name, info, _, section, value, _ in struct.iter_unpack("<IBBHQQ", self.contents(table)):
            if section:
                yield Symbol(names[name : names.index(0, name)].decode(), info >> 4, info & 15, section, value)

    def note_entries(self) -> dict[str, dict[str, Any]]:
        """The metadata for each descriptor symbol. Of several entries the last counts, as it does in HIP."""
        entries = {}
        for section in self.sections:
            notes = BytesIO(self.contents(section) if section.kind == SHT_NOTE else b"")
            while header := notes.read(12):
                name_size, size, kind = struct.unpack("<III", header)
                notes.read(name_size + -name_size % 4)
                document = notes.read(size + -size % 4)
                if kind == NT_AMDGPU_METADATA:
                    for entry in unpack_message(BytesIO(document))["amdhsa.kernels"]:
                        entries[entry[".symbol"]] = entry
        return entries

    def allocations(self, gpu: Gpu) -> dict[str, Allocation]:
        """The kernels that have both a descriptor and a note entry."""
        entries = self.note_entries()
        allocations = {}
        for symbol in self.defined_symbols():
            if entry := entries.get(symbol.name):
                section = self.sections[symbol.section]
                offset = section.offset + symbol.value - section.address
                lds, scratch, rsrc3, rsrc1, rsrc2, properties = struct.unpack_from("<II36xIIIH", self.data, offset)
                is_wave32 = properties >> 10 & 1
                block = gpu.vgpr_block // 2 if gpu.has_both_wave_sizes and not is_wave32 else gpu.vgpr_block
                allocations[symbol.name.removesuffix(".kd")] = Allocation(
                    vector_registers=((rsrc1 & 63) + 1) * block,
                    vgpr_block=block,
                    accum_offset=((rsrc3 & 63) + 1) * 4 if gpu.agprs is Agprs.SHARED_FILE else None,
                    sgprs=((rsrc1 >> 6 & 15) + 1) * 8 if gpu.generation < 10 else None,
                    scratch=min(scratch, entry[".private_segment_fixed_size"]),
                    has_dynamic_stack=bool(properties >> 11 & 1 and entry.get(".uses_dynamic_stack")),
                    is_scratch_enabled=bool(rsrc2 & 1),
                    lds=min(lds, entry[".group_segment_fixed_size"]),
                    threads=entry[".max_flat_workgroup_size"],
                )
        return allocations
