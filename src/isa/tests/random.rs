//! Seeded random code. `KDLINK_ISA_ROUNDS` repeats the comparison with LLVM with further seeds.

use fastrand::Rng;
use needs::needs;

use super::objdump::Comparison;
use super::{S_NOP, Setup};
use crate::isa::Op;
use crate::isa::table::Row;

/// Random bits, mostly zero or mostly random, since most encodings reserve some.
fn noise(rng: &mut Rng) -> u128 {
    (0..rng.u8(..4)).fold(rng.u128(..), |bits, _| bits & rng.u128(..))
}

/// Bytes that owe nothing to the table, spread evenly over the formats' leading bits.
fn blind(rng: &mut Rng) -> u128 {
    let top = [
        0..0x100,
        0xf8..0x100,
        0x100..0x180,
        0x17d..0x180,
        0x180..0x200,
        0x180..0x200,
    ];
    let range = rng.choice(top).unwrap();
    let top = rng.u128(range);
    let opcode = rng.u128(..) & 0x7f_0000;
    noise(rng) & !0xffff_0000 | top << 23 | opcode
}

/// An instance of one of the table's rows, half of the time with one bit flipped.
fn near_a_row(rows: &[&Row], rng: &mut Rng) -> u128 {
    let row = rows[rng.usize(..rows.len())];
    let form = row.form;
    let flip = u128::from(rng.bool()) << rng.u32(..8 * u32::from(form.length.min(16)));
    (noise(rng) & !form.mask | row.value) ^ flip
}

/// A second word without what crashes LLVM, such as a literal in gfx9's VOP3 or buffer formats.
fn harmless(first: u32, second: u32) -> u32 {
    let without_literal =
        |word: u32, shift: u32| word ^ u32::from(word >> shift & 0x1ff == 0xff) << shift;
    match first >> 26 {
        0b110100 => [0, 9, 18].into_iter().fold(second, without_literal),
        0b111000 | 0b111010 => without_literal(second, 24),
        _ if first & 0x8000_01ff == 0xf9 => harmless_sdwa(first, second),
        _ => second,
    }
}

/// An SDWA word without reserved selectors or reserved scalar operands.
fn harmless_sdwa(first: u32, mut sdwa: u32) -> u32 {
    for (shift, reserved) in [(8, 7), (11, 3), (16, 7), (24, 7)] {
        if sdwa >> shift & reserved == reserved {
            sdwa ^= 1 << shift;
        }
    }
    for (code, is_scalar) in [(sdwa & 0xff, 1 << 23), (first >> 9 & 0xff, 1 << 31)] {
        if code == 125 || code > 208 {
            sdwa &= !is_scalar;
        }
    }
    sdwa
}

pub(super) fn random_code(setup: Setup, rng: &mut Rng, samples: usize) -> Vec<u8> {
    let rows = setup.rows();
    let mut words = Vec::new();
    let set_msb = rows.iter().find(|row| row.opcode.op == Op::SetVgprMsb);
    for sample in 0..samples {
        if let Some(row) = set_msb.filter(|_| sample % 16 == 0) {
            words.push(row.value as u32 | rng.u32(..256));
        }
        let bits = if rng.bool() {
            blind(rng)
        } else {
            near_a_row(&rows, rng)
        };
        let known = setup.decoder().decode(&bits.to_le_bytes());
        let length = known.map_or(12, |instruction| instruction.len());
        words.extend((0..length / 4).map(|index| (bits >> (32 * index)) as u32));
    }
    words.extend([S_NOP; 6]);
    for index in 1..words.len() {
        words[index] = harmless(words[index - 1], words[index]);
        // A literal as the destination of VOP3 crashes LLVM too.
        if words[index] & 0xfc00_00ff == 0xd000_00ff {
            words[index] ^= 1;
        }
    }
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

#[needs(llvm)]
fn agrees_with_llvm_on_random_bytes() {
    let rounds = std::env::var("KDLINK_ISA_ROUNDS").map_or(1, |text| text.parse().unwrap());
    let mut comparison = Comparison::default();
    let mut rng = Rng::with_seed(4);
    for setup in (0..rounds).flat_map(|_| Setup::each_table()) {
        let before = comparison.agreed;
        comparison.add(setup, &random_code(setup, &mut rng, 4000));
        assert!(comparison.agreed > before + 1500, "{setup:?}");
    }
    comparison.assert_agreement();
}

#[test]
fn scan_agrees_with_decode_and_nothing_panics() {
    let mut rng = Rng::with_seed(8);
    for setup in Setup::all().filter(|setup| setup.is_first_of_its_table()) {
        let rows = setup.rows();
        for _ in 0..200 {
            let mut bytes = vec![setup.isa as u8, setup.wave64.into()];
            // Mostly valid instructions, or the scan would stop before it got going.
            for _ in 0..rng.usize(..12) {
                let sample = near_a_row(&rows, &mut rng).to_le_bytes();
                match setup.decoder().decode(&sample) {
                    Ok(instruction) => bytes.extend(&sample[..instruction.len()]),
                    Err(_) if rng.u8(..16) == 0 => bytes.extend(&sample[..rng.usize(..16)]),
                    Err(_) => {}
                }
            }
            bytes.resize(bytes.len() + 32 * usize::from(rng.bool()), 0);
            crate::isa::fuzz(&bytes);
        }
    }
}
