//! Tells code that has LDS addresses of its own from code that only follows a flat pointer there.
//!
//! Compilers expand some atomics into a test of whether their pointer leads to LDS, and an LDS
//! instruction for that case. Both readers feed their instructions to this in order. `R` is a register.

use std::hash::Hash;

use rustc_hash::{FxHashMap, FxHashSet};

/// What a register holds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Holds {
    /// `src_shared_base`, the start of the flat addresses that lead to LDS.
    ApertureBase,
    /// The null pointer of LDS, which is -1.
    Null,
    /// The LDS address of a flat pointer: its low half, or null if the pointer was.
    ConvertedPointer,
}

#[derive(Clone, Copy)]
pub(crate) enum LdsSource<R> {
    Register(R),
    ApertureBase,
    MinusOne,
}

/// What an operation leaves in its results.
#[derive(Clone, Copy)]
pub(crate) struct Outcome {
    holds: Option<Holds>,
    copies_base_to_lanes: bool,
    clears_high_half: bool,
}

pub(crate) struct FlatLds<R> {
    registers: FxHashMap<R, Holds>,
    /// The VGPRs that the base was copied to, and that no instruction has read since. Such a copy is half of
    /// a flat pointer that is passed to a callee or returned.
    unread_copies: FxHashSet<R>,
    tests_a_pointer: bool,
    follows_a_pointer: bool,
    has_own_address: bool,
}

impl<R> Default for FlatLds<R> {
    fn default() -> Self {
        Self {
            registers: FxHashMap::default(),
            unread_copies: FxHashSet::default(),
            tests_a_pointer: false,
            follows_a_pointer: false,
            has_own_address: false,
        }
    }
}

impl<R: Copy + Eq + Hash> FlatLds<R> {
    /// Notes an LDS instruction, by the register that has its address. Call it before `read`.
    pub fn access(&mut self, address: Option<R>) {
        let holds = address.and_then(|register| self.registers.get(&register));
        self.follows_a_pointer = true;
        self.has_own_address |= holds != Some(&Holds::ConvertedPointer);
    }

    /// Reads an operation's sources. Both halves of a dual instruction read before either writes.
    pub fn read(&mut self, mnemonic: &str, sources: impl Iterator<Item = LdsSource<R>>) -> Outcome {
        let (mut reads_base, mut reads_null, mut last) = (false, false, None);
        for source in sources {
            let holds = match source {
                LdsSource::Register(register) => {
                    self.unread_copies.remove(&register);
                    self.registers.get(&register).copied()
                }
                LdsSource::ApertureBase => Some(Holds::ApertureBase),
                LdsSource::MinusOne => Some(Holds::Null),
            };
            reads_base |= holds == Some(Holds::ApertureBase);
            reads_null |= holds == Some(Holds::Null);
            last = holds.or(last);
        }
        let is_copy = mnemonic.contains("_mov_b") || mnemonic == "s_lshr_b64";
        let is_test = mnemonic.contains("_cmp") || mnemonic.starts_with("s_xor");
        let is_choice = mnemonic.contains("cndmask_b32") || mnemonic == "s_cselect_b32";
        // Any other use of the base makes a flat pointer of an LDS address.
        self.has_own_address |= reads_base && !is_copy && !is_test;
        self.tests_a_pointer |= reads_base && is_test;

        let holds = if is_copy {
            last
        } else {
            (is_choice && reads_null).then_some(Holds::ConvertedPointer)
        };
        Outcome {
            holds,
            copies_base_to_lanes: holds == Some(Holds::ApertureBase) && mnemonic.starts_with("v_"),
            clears_high_half: mnemonic == "s_lshr_b64",
        }
    }

    pub fn write(&mut self, outcome: Outcome, results: impl Iterator<Item = R>) {
        let mut result = outcome.holds;
        for register in results {
            self.has_own_address |= self.unread_copies.remove(&register);
            if outcome.copies_base_to_lanes {
                self.unread_copies.insert(register);
            }
            match result {
                Some(holds) => self.registers.insert(register, holds),
                None => self.registers.remove(&register),
            };
            result = result.filter(|_| !outcome.clears_high_half);
        }
    }

    pub fn has_own_addresses(&self) -> bool {
        self.has_own_address
            || !self.unread_copies.is_empty()
            || self.follows_a_pointer && !self.tests_a_pointer
    }
}
