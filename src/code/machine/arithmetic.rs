//! Scalar arithmetic on addresses and on the stack pointer.
//!
//! Before gfx1250 a 64-bit addition takes two instructions. The model of SCC holds the first one's sum along with its
//! carry, so the second can form the whole address whatever instructions lie between the two.

use super::super::state::MachineState;
use super::super::value::{Atom, Word};
use super::Machine;
use crate::isa::{Instruction, Op, SCC, Slot};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sign {
    Plus,
    Minus,
}

impl Machine<'_> {
    /// Interprets a scalar arithmetic instruction. `None` if it is not one of the forms that are modelled.
    pub(super) fn calculate(
        &mut self,
        instruction: &Instruction,
        state: &mut MachineState,
    ) -> Option<()> {
        let op = instruction.op();
        let slots = match op {
            Op::SAdd | Op::SSub | Op::SAddCarry | Op::SSubBorrow => [Slot::Src0, Slot::Src1],
            Op::SAdd64 | Op::SSub64 | Op::SAnd => [Slot::Src0, Slot::Src1],
            Op::SAddK => [Slot::Dst, Slot::Imm],
            Op::SSext16 => [Slot::Src0; 2],
            Op::Other => return self.test_sign(instruction, state),
            _ => return None,
        };
        let mut base = self.read(instruction, slots[0], state);
        let mut offset = self.read(instruction, slots[1], state);
        let sign = match op {
            Op::SSub | Op::SSubBorrow | Op::SSub64 => Sign::Minus,
            _ => Sign::Plus,
        };
        let is_base = |word| !matches!(self.words.only(word), Atom::Number(_) | Atom::Unknown);
        if sign == Sign::Plus && !is_base(base[0]) && is_base(offset[0]) {
            std::mem::swap(&mut base, &mut offset);
        }
        if op != Op::SSext16 && self.words.holds_address(offset[0]) {
            return None;
        }
        let (result, scc) = match op {
            Op::SAdd64 | Op::SSub64 => {
                let sum = self.add_wide(base, offset, sign)?;
                return self.write(instruction, state, sum);
            }
            Op::SSext16 => {
                // Keep the address: this only adds the sign extension that gfx12's `s_getpc_b64` leaves out.
                let is_high = matches!(self.words.only(base[0]), Atom::High(_));
                return is_high.then(|| self.write(instruction, state, base))?;
            }
            Op::SAnd => match [base[0], offset[0]].map(|word| self.words.only(word)) {
                [Atom::Stack(_), Atom::Number(mask)] if mask.wrapping_neg().is_power_of_two() => {
                    self.seen.realigns_stack = true;
                    (self.words.of(Atom::AlignedStack(0)), Atom::Unknown)
                }
                _ => return None,
            },
            Op::SAddCarry | Op::SSubBorrow => (
                self.add_high(base[0], offset[0], sign, state)?,
                Atom::Unknown,
            ),
            _ => self.add_low(base[0], offset[0], sign)?,
        };
        self.write(instruction, state, [result, Word::UNKNOWN])?;
        state.set(SCC, self.words.of(scc));
        Some(())
    }

    /// Adds or subtracts `offset` to the 32-bit `base`, and returns the result and the new value of the SCC flag.
    fn add_low(&mut self, base: Word, offset: Word, sign: Sign) -> Option<(Word, Atom)> {
        let apply = |base: u32, offset| match sign {
            Sign::Plus => base.overflowing_add(offset),
            Sign::Minus => base.overflowing_sub(offset),
        };
        let moved = |base: i32, by| apply(base.cast_unsigned(), by).0.cast_signed();
        let sum = match (self.words.only(base), self.words.only(offset)) {
            (Atom::Low(low), Atom::Number(by)) => {
                let (low, carry) = apply(low, by);
                return Some((self.words.of(Atom::Low(low)), Atom::Carry { low, carry }));
            }
            (Atom::Number(number), Atom::Number(by)) => Atom::Number(apply(number, by).0),
            (Atom::Stack(at), Atom::Number(by)) => Atom::Stack(moved(at, by)),
            (Atom::AlignedStack(at), Atom::Number(by)) => Atom::AlignedStack(moved(at, by)),
            (Atom::Stack(_) | Atom::AlignedStack(_) | Atom::GrownStack, _) => Atom::GrownStack,
            _ => self.index_locally(base)?,
        };
        Some((self.words.of(sum), Atom::Unknown))
    }

    fn add_high(
        &mut self,
        base: Word,
        offset: Word,
        sign: Sign,
        state: &mut MachineState,
    ) -> Option<Word> {
        let atoms = [base, offset, state.get(SCC)].map(|word| self.words.only(word));
        let [
            Atom::High(from),
            Atom::Number(by),
            Atom::Carry { low, carry },
        ] = atoms
        else {
            let inside = self.index_locally(base)?;
            return Some(self.words.of(inside));
        };
        let (high, by) = ((from >> 32) as u32, by.wrapping_add(carry.into()));
        let high = match sign {
            Sign::Plus => high.wrapping_add(by),
            Sign::Minus => high.wrapping_sub(by),
        };
        self.seen.consumed.insert(from);
        let [low_word, high_word] = self.complete(u64::from(high) << 32 | u64::from(low));
        if low_word == Word::UNKNOWN {
            let stale = self.words.of(Atom::Low(low));
            for index in state.known_among(u128::MAX) {
                if state.get(index) == stale {
                    state.set(index, Word::UNKNOWN);
                }
            }
        }
        Some(high_word)
    }

    fn add_wide(&mut self, base: [Word; 2], by: [Word; 2], sign: Sign) -> Option<[Word; 2]> {
        match [base[0], base[1], by[0], by[1]].map(|word| self.words.only(word)) {
            [
                Atom::Low(low),
                Atom::High(from),
                Atom::Number(by_low),
                Atom::Number(by_high),
            ] => {
                let base = from >> 32 << 32 | u64::from(low);
                let by = u64::from(by_high) << 32 | u64::from(by_low);
                self.seen.consumed.insert(from);
                let by = match sign {
                    Sign::Plus => by,
                    Sign::Minus => by.wrapping_neg(),
                };
                Some(self.complete(base.wrapping_add(by)))
            }
            _ => {
                let halves = [self.index_locally(base[0])?, self.index_locally(base[1])?];
                Some(halves.map(|atom| self.words.of(atom)))
            }
        }
    }

    /// Models adding an unknown index to an address within the function, such as `s_getpc_b64` plus a case number. That
    /// is assumed to be a jump table, so the sum is within the function too. The jump stays unresolved, so no entry of
    /// the table is ruled out. `None` if `base` may be any other value.
    fn index_locally(&mut self, base: Word) -> Option<Atom> {
        let atoms = self.words.atoms(base);
        if !atoms.iter().all(|&atom| self.words.is_local(atom)) {
            return None;
        }
        for &atom in atoms.iter() {
            match atom {
                Atom::Low(low) => _ = self.seen.table_bases.insert(low),
                Atom::High(address) => _ = self.seen.consumed.insert(address),
                _ => {}
            }
        }
        Some(Atom::Inside)
    }

    /// Evaluates `s_cmp_ge_i32` and `s_abs_i32` on constants, so that the trace follows only the side of a sign test
    /// that can run. Kernel generators write a long branch as a test of the distance's sign, and then either an
    /// addition or the subtraction of the absolute value. The side that cannot run would lead to a wrong address.
    fn test_sign(&mut self, instruction: &Instruction, state: &mut MachineState) -> Option<()> {
        let mut number = |slot| {
            let [word, _] = self.read(instruction, slot, state);
            match self.words.only(word) {
                Atom::Number(number) => Some(number.cast_signed()),
                _ => None,
            }
        };
        match instruction.mnemonic() {
            "s_cmp_ge_i32" => {
                let holds = number(Slot::Src0)? >= number(Slot::Src1)?;
                state.set(SCC, self.words.of(Atom::Number(holds.into())));
                Some(())
            }
            "s_abs_i32" => {
                let magnitude = Atom::Number(number(Slot::Src0)?.unsigned_abs());
                let magnitude = self.words.of(magnitude);
                state.set(SCC, Word::UNKNOWN);
                self.write(instruction, state, [magnitude, Word::UNKNOWN])
            }
            _ => None,
        }
    }
}
