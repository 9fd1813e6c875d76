"""Learns an opcode's forms by changing one field at a time and seeing what LLVM makes of it."""

import itertools
import re

import images
import meaning
from forms import Form, Operand, constant, lookup
from layouts import ones, scalar_codes
from llvm import register

VGPR = 256  # where vector registers start in a 9-bit source
LITERAL, LITERAL64 = 255, 254


def mnemonic(text):
    """The name in LLVM's text, without the suffix that tells the encoding."""
    halves = text.split(None, 1)[1].split(" :: ")
    return "::".join(re.sub(r"(_e32|_e64|_sdwa|_dpp)+$", "", half.split()[0]) for half in halves)


class Learner:
    def __init__(self, oracle, gen, known, packs_d16):
        self.oracle = oracle
        self.gen = gen
        self.packs_d16 = packs_d16
        self.known = known  # forms already learned from a sibling processor
        self.codes = {name: first for name, first, _ in scalar_codes(gen)}

    def opcode(self, layout, mask, value):
        """The mnemonic and forms of one opcode, each form with an example of itself."""
        name, found = None, []
        for variant in layout.variants:
            select = variant.select
            start = (mask | select.mask, value | select.value, 0)
            for form_name, form, example in self._modes(layout, variant, variant.modes, *start):
                name = name or form_name
                if form_name == name:
                    found.append((form._replace(value=form.value & ~mask), example))
            if not found:
                break
        if (
            layout.name == "vop1"
            and found
            and not any(o.slot == "src0" for o in found[0][0].operands)
        ):
            found.append(
                found.pop(0)
            )  # with no source, the plain form would match DPP's marker too
        return name, found

    def _modes(self, layout, variant, modes, mask, value, example):
        """Forms for every setting of `modes`. A mode that changes nothing is left out."""
        if not modes:
            found = self._form(layout, variant, mask, value, example)
            return [found] if found else []
        groups = [
            self._modes(
                layout, variant, modes[1:], mask | c.mask, value | c.value, example | c.example
            )
            for c in modes[0]
        ]
        free = ~modes[0][0].mask
        merged = [
            [
                (name, form._replace(mask=form.mask & free, value=form.value & free), sample)
                for name, form, sample in group
            ]
            for group in groups
        ]
        if all([f[:2] for f in group] == [f[:2] for f in merged[0]] for group in merged):
            return merged[0]
        return list(itertools.chain(*groups))

    def _form(self, layout, variant, mask, value, example):
        sources = sum(VGPR << f.shift for f in variant.fields if f.bits == 9) & ~mask
        for seed, vgprs in itertools.product(variant.seeds, (0, sources) if sources else (0,)):
            word = value | example | seed & ~mask | vgprs
            answer = self.oracle.raw(word)
            if answer and int(answer.split()[0]) >= variant.length:
                key = (word, mask, answer, layout.name == "image" and self.packs_d16)
                found, refusals = self.known.get(key, (None, None))
                # A sibling may give a meaning to a bit that the first processor reserves.
                if refusals != self._refusals(found, mask):
                    found = self._learn(layout, variant, mask, word)
                    self.known[key] = (found, self._refusals(found, mask))
                if found:
                    return found
        return None

    def _refusals(self, found, mask):
        """LLVM's answers to flipping each bit that was learned to be fixed."""
        if not found:
            return []
        _, form, example = found
        fixed = form.mask & ~mask
        bits = (1 << bit for bit in range(fixed.bit_length()) if fixed >> bit & 1)
        return [self.oracle.raw(example ^ bit) for bit in bits]

    def _learn(self, layout, variant, mask, word):
        decoded = self.oracle.decode(word)
        description = self.oracle.describe(decoded.opcode)
        operands, positions, free = [], [], 0
        for field in variant.fields:
            found = (
                None
                if field.number or not field.mask & ~mask
                else self._register(word, decoded, field)
            )
            if found:
                operand, changed = found
                positions.append(changed)
                operands.append(operand._replace(access=access(changed, description)))
                free |= ones(operand.shift, operand.bits)
                # Give each operand a register of its own, so that its halves can be seen.
                word = field.put(
                    word, 8 * len(operands) % 32 | word >> field.shift & VGPR * (field.bits == 9)
                )
                if operand.bits == 9 and self.oracle.raw(word | VGPR << field.shift):
                    word |= VGPR << field.shift

        text = self.oracle.text(word)
        if not text:
            return None
        name = mnemonic(text)
        decoded = self.oracle.decode(word)
        fixed, numbers, halves = self._flip(
            word, decoded, ones(0, variant.length * 8) & ~mask, free
        )
        operands = [o._replace(half=halves.get(p[0], -1)) for o, p in zip(operands, positions)]
        operands = [self._formats(name, word, o, p[0]) for o, p in zip(operands, positions)]
        for operand in operands:
            if operand.half >= 0:
                fixed &= ~(1 << operand.half)
            if "=" in operand.width:
                fixed &= ~sum(1 << int(bit) for bit in operand.width.split("=")[0].split(","))
        for field in variant.fields:
            if field.number and numbers >> field.shift & 1:
                operands.append(Operand(field.slot, "r", field.number, field.shift, field.bits))
        if extra := decoded.length - variant.length:
            operands.append(
                constant("literal", "r", LITERAL if extra == 4 else LITERAL64, extra // 4)
            )
        if "EXEC_HI" in decoded.operands:
            return None  # the code for "no scalar address", on a processor that needs one
        operands += self._implicit(decoded, description, set(itertools.chain(*positions)))

        mask = (mask | fixed) & ~free
        form = Form(variant.length, mask, word & mask, (), tuple(operands))
        if name.startswith("image_"):
            can_set = lambda bit: self.oracle.raw(word | 1 << bit)
            return (
                name,
                images.by_formula(self.gen, layout.name, name, form, self.packs_d16, can_set),
                word,
            )
        return name, meaning.correct(self.gen, layout.name, variant.name, name, form), word

    def _register(self, word, decoded, field):
        """The operand that `field` selects, and its places among LLVM's operands."""

        def at(value):
            other = self.oracle.decode(field.put(word, value))
            same = other and other[:2] == decoded[:2]
            return [register(name) for name in other.operands] if same else None

        origin = VGPR if field.bits == 9 and at(VGPR + 4) else 0
        low, high = at(origin + 4), at(origin + 8)
        if not low or not high:
            return None
        changed = [i for i, (a, b) in enumerate(zip(low, high)) if a and b and a.first != b.first]
        if not changed:
            return None
        place = changed[0]
        first = low[place]
        scale = (high[place].first - first.first) // 4
        kind, bits = first.file, field.bits
        if first.half and bits >= 8 and (upper := at(origin + 132)) and upper[place].first == 4:
            kind, bits = ("sh", 9) if origin else ("v", 7)
        elif origin and kind != "s":
            scalar = at(4)
            is_source = scalar and scalar[place] and scalar[place].file == "s"
            kind, bits = ({"v": "s", "a": "sa"}[kind], 9) if is_source else (kind, 8)
        base = first.first - 4 * scale
        return Operand(
            field.slot, "", kind, field.shift, bits, str(first.count), scale, base
        ), changed

    def _flip(self, word, decoded, candidates, free):
        """Sorts bits into those that must stay, those of immediates, and those that pick halves."""
        fixed, numbers, halves = 0, 0, {}
        answer = self.oracle.raw(word)
        has_halves = b"O16" in answer
        for bit in range(candidates.bit_length()):
            in_field = free >> bit & 1
            if not candidates >> bit & 1 or in_field and not has_halves:
                continue
            if self.oracle.raw(word ^ 1 << bit) == answer:
                continue
            other = self.oracle.decode(word ^ 1 << bit)
            if not other or other[:2] != decoded[:2]:
                if not other or self._gist(word ^ 1 << bit, other) != self._gist(word, decoded):
                    fixed |= 1 << bit
                continue
            for place, (old, new) in enumerate(zip(decoded.operands, other.operands)):
                if old == new:
                    continue
                if old[0] == new[0] == "#":
                    numbers |= 1 << bit
                elif old.replace("LO16", "HI16") == new:
                    halves[place] = bit
                else:
                    fixed |= 1 << bit
        return fixed & ~free, numbers, halves

    def _gist(self, word, decoded):
        """What two of LLVM's opcodes must share to be one form of ours."""
        text = self.oracle.text(word)
        registers = [name for name in decoded.operands if name[0] != "#"]
        return decoded.length, text and mnemonic(text), registers

    def _formats(self, name, word, operand, place):
        """The matrices of an f8f6f4 instruction are as wide as their format fields say."""
        if "f8f6f4" not in name or operand.slot not in ("src0", "src1"):
            return operand
        a, b = ([8, 9, 10], [61, 62, 63]) if self.gen == 9 else ([11, 12, 13], [59, 60, 14])
        bits = [bit + operand.shift // 64 * 64 for bit in (a if operand.slot == "src0" else b)]
        rest = word & ~sum(1 << bit for bit in bits)

        def width(setting):
            decoded = self.oracle.decode(rest | setting)
            return decoded and register(decoded.operands[place]).count

        return operand._replace(width=lookup(bits, width))

    def _implicit(self, decoded, description, explicit):
        reads, writes = list(description.reads), list(description.writes)
        for place, name in enumerate(decoded.operands):
            if place not in explicit and name.startswith("VCC"):
                (writes if place < description.definitions else reads).append(name)
        reads, writes = ({name.removesuffix("_LO") for name in names} for names in (reads, writes))
        special = {"VCC": ("vcc", "m"), "EXEC": ("exec", "m"), "M0": ("m0", 1), "SCC": ("scc", 1)}
        if self.gen < 10:
            special["FLAT_SCR"] = ("flat_scratch", 2)
        return [
            constant(
                "implicit",
                "x" if name in reads & writes else "rw"[name in writes],
                self.codes[code],
                width,
            )
            for name, (code, width) in special.items()
            if name in reads | writes
        ]


def access(places, description):
    place = places[0]
    if place >= description.definitions:
        return "r"
    return "x" if place in description.tied else "w"
