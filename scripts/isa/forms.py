"""What a table is made of, and how it is spelled. src/isa/table.rs reads this spelling."""

from typing import NamedTuple


class Operand(NamedTuple):
    slot: str
    access: str  # r read, l read or literal, w write, x both, p partial write; ! for early clobber
    kind: str  # v, a, s, sa, sh, i or u
    shift: int
    bits: int
    width: str = "1"  # a count, m for a lane mask, or a lookup
    scale: int = 1
    base: int = 0
    half: int = -1  # the bit that picks the high half of a 16-bit register

    def __str__(self):
        code = f"{self.shift}.{self.bits}" if self.bits else ""
        code += f"*{self.scale}" * (self.scale != 1) + f"+{self.base}" * (self.base != 0)
        half = f":{self.half}" * (self.half >= 0)
        return f"{self.slot}:{self.access}:{self.kind}:{code}:{self.width}{half}"


class Form(NamedTuple):
    """The instructions with `bits & mask == value`. The opcode's bits are left out of `value`."""

    length: int  # without a literal
    mask: int
    value: int
    traits: tuple
    operands: tuple

    def __str__(self):
        head = f"{self.length} {self.mask:x} {self.value:x} {','.join(self.traits) or '-'}"
        return " ".join([head, *map(str, self.operands)])


def constant(slot, access, code, width):
    """An operand that no field selects: the scalar operand `code`."""
    return Operand(slot, access, "s", 0, 0, str(width), base=code)


def lookup(bits, width_of):
    """A width that depends on some bits. `width_of` maps them, in place, to a count or None."""
    widths = [
        width_of(sum((index >> n & 1) << bit for n, bit in enumerate(bits)))
        for index in range(1 << len(bits))
    ]
    if len(set(widths)) == 1 and widths[0] is not None:
        return str(widths[0])
    digits = "".join("-" if w is None else "0123456789abcdefg"[w] for w in widths)
    return f"{','.join(map(str, bits))}={digits}"
