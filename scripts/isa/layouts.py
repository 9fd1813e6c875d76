"""Where each encoding keeps its fields. This is the part written by hand from the ISA manuals.

A layout says only where to look. Which opcodes exist, and which fields each of them uses for
what, is learned from LLVM (learn.py).
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple


class Field(NamedTuple):
    slot: str
    shift: int
    bits: int
    number: str = ""  # "i" or "u" for a signed or unsigned immediate; otherwise a register

    @property
    def mask(self):
        return ones(self.shift, self.bits)

    def put(self, word, value):
        return word & ~self.mask | value << self.shift


class Choice(NamedTuple):
    """One setting of a mode: the bits that select it, and an example where they leave room."""

    mask: int
    value: int
    example: int = 0


@dataclass
class Variant:
    """One way to encode a format's opcodes, such as plain, SDWA or DPP."""

    length: int
    fields: list
    modes: list = field(default_factory=list)  # lists of choices that may change the operands
    select: Choice = Choice(0, 0)
    name: str = ""
    seeds: tuple = (0,)  # bits that some opcodes insist on


@dataclass
class Format:
    name: str
    prefix: str  # the first word's leading bits
    opcode: tuple  # shift and width
    variants: list
    extensions: tuple = (Choice(0, 0),)  # more opcode bits, elsewhere in the instruction
    only: tuple = ()  # the opcodes to try, if not all


def ones(shift, bits):
    return (1 << bits) - 1 << shift


def each(shift, bits=1, values=None):
    return [Choice(ones(shift, bits), v << shift) for v in values or range(1 << bits)]


def flags(*bits):
    return [each(bit) for bit in bits]


def either(shift, bits, special, example=4):
    """A mode that sets some values of a field apart from all the others."""
    return each(shift, bits, special) + [Choice(0, 0, example << shift)]


def fields(**where):
    return [Field(slot, *place) for slot, place in where.items()]


def simple(name, prefix, opcode, length, where, modes=(), seeds=(0,), **rest):
    return Format(name, prefix, opcode, [Variant(length, where, list(modes), seeds=seeds)], **rest)


def scalar(gen):
    sources = fields(src0=(0, 8), src1=(8, 8))
    dst, simm = fields(dst=(16, 7), imm=(0, 16, "i"))
    memory = fields(dst=(6, 7), saddr=(0, 6))
    if gen < 10:
        offset = (32, 20, "u") if gen == 8 else (32, 21, "i")
        memory += fields(soffset=(57, 7), offset=offset) + fields(soffset=(32, 7))
        smem = simple("smem", "110000", (18, 8), 8, memory, [each(17, 1, (1, 0)), *flags(14, 16)])
    else:
        memory += fields(soffset=(57, 7), offset=(32, 21 if gen < 12 else 24, "i"))
        opcode = (18, 8) if gen < 12 else (13, 6)
        smem = simple(
            "smem", "111101", opcode, 8, memory, flags(16) if gen == 10 else [], (0x14 << 32, 0)
        )
    return [
        simple("sop1", "101111101", (8, 8), 4, [dst, sources[0]]),
        simple("sopc", "101111110", (16, 7), 4, sources),
        simple("sopp", "101111111", (16, 7), 4, [simm]),
        simple("sopk", "1011", (23, 5), 4, [dst, simm]),
        simple("sop2", "10", (23, 7), 4, [dst, *sources]),
        smem,
    ]


def with_dpp(gen, plain):
    """`plain`, and the variants in which a marker in src0 announces one more word."""
    src0 = next(f for f in plain.fields if f.slot == "src0")
    at = plain.length * 8
    moved = [Field("src0", at, 8) if f is src0 else f for f in plain.fields]

    def extended(name, marker, modes):
        select = Choice(src0.mask, marker << src0.shift)
        return Variant(plain.length + 4, moved, modes, select, name)

    # With bound_ctrl and full row and bank masks, DPP writes every active lane.
    all_lanes = ones(at + 24, 8) | 1 << at + 19
    variants = [plain, extended("dpp", 0xFA, [[Choice(all_lanes, all_lanes), Choice(0, 0)]])]
    if gen >= 10:
        variants += [extended("dpp8", marker, []) for marker in (0xE9, 0xEA)]
    if gen <= 10:
        scalar_sources = [each(55, 1), each(63, 1)] if gen > 8 else []
        sdwa = replace(extended("sdwa", 0xF9, scalar_sources), seeds=(0, 6 << 40))
        if any(f.slot == "dst" for f in moved):
            sdwa.modes.append(either(43, 2, [2], 0))  # dst_unused:UNUSED_PRESERVE
        elif gen > 8:
            sdwa = replace(sdwa, fields=moved + fields(dst=(40, 7)), modes=sdwa.modes + flags(47))
        variants.append(sdwa)
    return variants


def vector(gen, has_agprs):
    dst, src0, src1 = fields(dst=(17, 8), src0=(0, 9), src1=(9, 8))
    sources = fields(src0=(32, 9), src1=(41, 9), src2=(50, 9))
    long = fields(dst=(0, 8)) + sources
    # v_cmpx names EXEC as its destination; packed opcodes fix op_sel_hi of missing sources.
    seeds = (0, 0x7E, 1 << 14, 1 << 14 | 3 << 59, 3 << 59, 1 << 59)
    vop3 = Variant(8, long + fields(dst2=(8, 7)), flags(14) if gen in (9, 10) else [])
    vop3p = Variant(8, long, flags(15, 59, 60) if has_agprs else [])

    def long_variants(plain):
        return [replace(v, seeds=seeds) for v in (with_dpp(gen, plain) if gen >= 11 else [plain])]

    def scaled_matrix(prefix, opcodes, second_words):
        """A matrix instruction behind an 8-byte prefix that loads its scales."""
        shifted = [f._replace(shift=f.shift + 64) for f in long]
        where = shifted + fields(scale0=(32, 9), scale1=(41, 9))
        modes = flags(79, 123, 124) if has_agprs else []
        both = (1 << 75,) if gen == 9 else (1 << 58, 1 << 58 | 1 << 78 | 3 << 123)
        rest = dict(extensions=each(80, 16, second_words), only=opcodes)
        return simple("scaled", prefix, (16, 7), 16, where, modes, both, **rest)

    formats = [
        Format("vop1", "0111111", (9, 8), with_dpp(gen, Variant(4, [dst, src0]))),
        Format("vopc", "0111110", (17, 8), with_dpp(gen, Variant(4, [src0, src1]))),
        Format("vop2", "0", (25, 6), with_dpp(gen, Variant(4, [dst, src0, src1]))),
    ]
    if gen == 9:
        formats.append(scaled_matrix("110100111", (0x2C,), (0xD3AD, 0xD3AE)))
        formats.append(Format("vop3p", "110100111", (16, 7), long_variants(vop3p)))
    if gen == 12.5:
        formats.append(scaled_matrix("11001100", (0x35, 0x3A), (0xCC33, 0xCC88)))
    if gen >= 10:
        formats.append(Format("vop3p", "11001100", (16, 8), long_variants(vop3p)))
    formats.append(
        Format("vop3", "110100" if gen < 10 else "110101", (16, 10), long_variants(vop3))
    )
    if gen <= 10:
        prefix = "110101" if gen < 10 else "110010"
        return formats + [simple("vintrp", prefix, (16, 2), 4, fields(dst=(18, 8), src0=(0, 8)))]

    # The low bit of X's destination also decides the low bit of Y's.
    dual = fields(dst=(57, 7), src0=(0, 9), src1=(9, 8), ydst=(49, 7), ysrc0=(32, 9), ysrc1=(41, 8))
    formats += [
        simple("vopd", "110010", (17, 9), 8, dual, flags(56)),
        simple("vinterp", "11001101", (16, 7), 8, long),
        simple("ldsdir", "11001110", (20, 2), 4, fields(dst=(0, 8))),
    ]
    if gen == 12.5:
        dual = fields(dst=(64, 8), src0=(0, 9), src1=(48, 8), src2=(56, 8))
        dual += fields(ydst=(88, 8), ysrc0=(32, 9), ysrc1=(72, 8), ysrc2=(80, 8))
        formats.append(simple("vopd", "11001111", (12, 12), 12, dual))
    return formats


def memory(gen, has_agprs):
    acc = (lambda bit: flags(bit)) if has_agprs else (lambda bit: [])
    ds = fields(dst=(56, 8), addr=(32, 8), data0=(40, 8), data1=(48, 8))
    exported = fields(src0=(32, 8), src1=(40, 8), src2=(48, 8), data=(56, 8))
    formats = [
        simple("ds", "110110", (17, 8), 8, ds, flags(16) + acc(25))
        if gen < 10
        else simple("ds", "110110", (18, 8), 8, ds, flags(17)),
        simple("exp", "110001" if gen < 10 else "111110", (0, 0), 8, exported),
    ]
    if gen >= 12:
        flat = fields(dst=(32, 8), addr=(64, 8), data0=(55, 8), saddr=(0, 7), offset=(72, 24, "i"))
        buffer = fields(
            data=(32, 8), addr=(64, 8), rsrc=(41, 7), soffset=(0, 7), offset=(72, 24, "i")
        )
        return formats + [
            simple("flat", "111011", (14, 12), 12, flat, [either(0, 7, [0x7C]), *flags(49, 52)]),
            simple("buffer", "110001", (14, 8), 12, buffer, flags(22, 52, 63, 62)),
        ]

    flat = fields(dst=(56, 8), addr=(32, 8), data0=(40, 8), saddr=(48, 7))
    flat += fields(offset=(0, 12 if gen == 10 else 13, "i"))
    buffer = fields(data=(40, 8), addr=(32, 8), rsrc=(48, 5), soffset=(56, 8), offset=(0, 12, "u"))
    if gen == 11:
        flat_modes, segment = [either(48, 7, [0x7C]), *flags(55, 14)], 16
        buffer_modes = flags(53, 14, 55, 54)
    else:
        no_saddr = [0x7D, 0x7F] if gen == 10 else [0x7F]
        flat_modes, segment = [either(48, 7, no_saddr, 0), *flags(55, 13, 16)], 14
        buffer_modes = flags(55, 16, 14, 13, 12)
    typed = dict(opcode=(16, 3), extensions=each(53)) if gen == 10 else dict(opcode=(15, 4))
    typed_modes = [mode for mode in buffer_modes if mode != each(16)]
    return formats + [
        simple(
            "flat", "110111", (18, 7), 8, flat, flat_modes, extensions=each(segment, 2, (2, 1, 0))
        ),
        simple("buffer", "111000", (18, 7 if gen < 10 else 8), 8, buffer, buffer_modes),
        simple("buffer", "111010", length=8, where=buffer, modes=typed_modes, **typed),
    ]


def formats(gen, has_agprs):
    """Every format but the image ones. Where prefixes overlap, the longer one comes first."""
    return scalar(gen) + vector(gen, has_agprs) + memory(gen, has_agprs)


def scalar_codes(gen):
    """What the codes of a scalar operand mean, other than constants: name, first code, count."""
    if gen < 10:
        codes = [("s", 0, 102), ("flat_scratch", 102, 2), ("xnack_mask", 104, 2), ("m0", 124, 1)]
    else:
        m0, null = (124, 125) if gen == 10 else (125, 124)
        codes = [("s", 0, 106), ("m0", m0, 1), ("null", null, 1)]
    codes += [("trap", 108, 4), ("ttmp", 112, 12)] if gen == 8 else [("ttmp", 108, 16)]
    codes += [
        ("vcc", 106, 2),
        ("exec", 126, 2),
        ("status", 235, 5),
        ("status", 251, 2),
        ("scc", 253, 1),
    ]
    if gen <= 10:
        codes.append(("status", 254, 1))  # lds_direct
    if gen == 12.5:
        codes += [("status", 230, 2), ("literal64", 254, 1)]
    return sorted(codes, key=lambda code: code[1])
