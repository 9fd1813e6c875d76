"""Image instructions, whose operand widths are formulas over several fields.

LLVM has an opcode for every combination of widths, so these are computed rather than learned.
"""

import re
from typing import NamedTuple

from forms import Operand, lookup
from layouts import Format, Variant, each, either, fields, flags, ones

# For each value of `dim`: its coordinates and its gradients.
DIMENSIONS = [(1, 2), (2, 4), (3, 6), (3, 4), (2, 2), (3, 4), (3, 4), (4, 4)]
ADDRESS_SLOTS = ["addr", "addr1", "addr2"] + ["addrn"] * 10


class Bits(NamedTuple):
    """Where the fields that decide the widths start."""

    dmask: int
    d16: int
    tfe: int
    returns: int
    dim: int = -1
    a16: int = -1


def _bits(gen, layout):
    if gen >= 12:
        return Bits(22, 5, 3 if layout == "sample" else 55, 52, 0, 6)
    return {10: Bits(8, 63, 16, 13, 3, 62), 11: Bits(8, 17, 53, 14, 2, 16)}.get(
        gen, Bits(8, 63, 16, 13)
    )


def formats(gen):
    """The layouts. The bit that is `tfe` elsewhere selects AGPRs on gfx90a."""
    bits = _bits(gen, "image")
    one, ray = 1 << bits.dmask, 15 << bits.dmask
    modes = flags(bits.tfe, bits.returns, bits.d16)
    if gen >= 12:
        where = fields(data=(32, 8), rsrc=(41, 7))
        tensor = fields(saddr=(64, 8), addr1=(72, 8), addr2=(80, 8), addrn=(88, 8))
        seeds = (one, ray | 1 << 4, one | 0x7C << 56 | 1)
        image = Variant(12, where, modes + flags(bits.a16), seeds=seeds)
        if gen == 12.5:
            image = Variant(12, tensor, [either(80, 16, [0x7C7C])], seeds=seeds)
        sample = Variant(12, where + fields(sampler=(55, 7)), flags(3, 5), seeds=(one,))
        return [
            Format("image", "110100", (14, 8), [image]),
            Format("sample", "111001", (14, 8), [sample]),
        ]

    where = fields(data=(40, 8), rsrc=(48, 5), sampler=(58 if gen == 11 else 53, 5))
    seeds = (one, ray | 1 << 15 | 1 << (7 if gen == 11 else 12))
    if gen < 10:
        return [
            Format("image", "111100", (18, 7), [Variant(8, where, modes, seeds=seeds)], each(0))
        ]
    more_words = each(1, 2) if gen == 10 else each(0)  # of further addresses
    modes += flags(bits.a16)
    variants = [
        Variant(8 + 4 * n, where, modes, select, seeds=seeds) for n, select in enumerate(more_words)
    ]
    if gen == 10:
        return [Format("image", "111100", (18, 7), variants, each(0))]
    return [Format("image", "111100", (18, 8), variants)]


def _address_parts(gen, name, dim, a16):
    """The sizes of the parts of an address. Each can have a register of its own."""
    if "bvh" in name:
        if re.search("bvh8|dual", name):
            return [2, 2, 3, 3, 2 if "dual" in name else 1]
        parts = [2 if "bvh64" in name else 1, 1, 3, 3] + [3] * (not a16)
        return parts if gen >= 11 else [1] * sum(parts)
    suffixes = set(name.split("_"))
    coordinates, gradients = DIMENSIONS[dim]
    packed = coordinates * ("resinfo" not in suffixes) + bool(
        suffixes & {"l", "cl", "mip", "resinfo"}
    )
    words = len(suffixes & {"o", "b", "c"}) + ((packed + 1) // 2 if a16 else packed)
    if suffixes & {"d", "cd"}:
        words += (gradients // 2 + 1) // 2 * 2 if "g16" in suffixes else gradients
    return [1] * words


def _addresses(gen, layout, name, form):
    bits = _bits(gen, layout)
    if gen < 10:
        # The descriptor holds the dimension, so only the first register is certain.
        return [Operand("addr", "r", "v", 32, 8)]
    if gen >= 12:
        shifts = [64, 72, 80, 88] + [56] * (layout == "image")
    else:
        shifts = [32, *range(64, form.length * 8, 8)]

    def width(index, setting):
        parts = _address_parts(gen, name, setting >> bits.dim & 7, setting >> bits.a16 & 1)
        if index < len(shifts) - 1:
            return sum(parts[index : index + 1])
        # The last register starts a tuple of all that is left, which gfx10's lists cannot have.
        rest = sum(parts[index:])
        return None if gen == 10 and index > 0 and rest > 1 else rest

    inputs = [bits.dim, bits.dim + 1, bits.dim + 2, bits.a16]
    is_updated = lambda index: re.search("bvh8|dual", name) and index in (2, 3)  # the ray
    return [
        Operand(
            ADDRESS_SLOTS[i],
            "x" if is_updated(i) else "r",
            "v",
            shift,
            8,
            lookup(inputs, lambda s: width(i, s)),
        )
        for i, shift in enumerate(shifts)
    ]


def by_formula(gen, layout, name, form, packs_d16, can_set):
    """`form` with its data and address operands worked out, and the bits behind them set free.

    `can_set` tells whether LLVM accepts a bit: it refuses addresses that an opcode cannot need.
    """
    bits = _bits(gen, layout)
    is_set = lambda bit: form.value >> bit & 1

    def data(operand):
        def width(setting):
            channels = max(1, bin(setting).count("1"))
            if "gather4" in name or "msaa_load" in name and gen >= 11:
                channels = 4
            if is_set(bits.d16) and packs_d16:
                channels = (channels + 1) // 2
            return channels + has_status

        has_status = is_set(bits.tfe) and operand.kind == "v"
        access = "p" if has_status and operand.access == "w" else operand.access
        if "atomic" in name:
            access = "x" if is_set(bits.returns) else "r"
        if "bvh" in name:
            return operand
        return operand._replace(
            access=access, width=lookup(range(bits.dmask, bits.dmask + 4), width)
        )

    addresses = [
        o for o in _addresses(gen, layout, name, form) if o.width != "0" and can_set(o.shift)
    ]
    free = sum(ones(o.shift, 8) for o in addresses)
    if "bvh" not in name:
        free |= ones(bits.dmask, 4) | (ones(bits.dim, 3) | 1 << bits.a16 if gen >= 10 else 0)
    operands = [data(o) if o.slot == "data" else o for o in form.operands]
    operands[1:1] = addresses
    traits = ("open",) * (gen < 10)
    return form._replace(
        mask=form.mask & ~free, value=form.value & ~free, operands=tuple(operands), traits=traits
    )
