//! Random functions, as assembly and as the source-level graph that one lane runs through.
//!
//! That graph knows nothing of EXEC or of the decoder, so a textbook solver can give the answer.

use std::collections::BTreeSet;
use std::ops::Range;

use fastrand::Rng;

const VGPRS: u32 = 24;
/// The SGPRs below this one hold data, and those from it on hold masks.
const FIRST_MASK: u32 = 8;

/// A register's file, `v` or `s`, and its number.
pub type Name = (char, u32);

#[derive(Default)]
pub struct Line {
    pub text: String,
    reads: Vec<Name>,
    kills: Vec<Name>,
    /// Where a lane goes next, besides or instead of the next line.
    jumps: Vec<usize>,
    skips_next: bool,
    /// Where the lanes that are off will go on. `None` on a line that only manages masks.
    pub waiting: Option<Vec<usize>>,
}

pub struct Program {
    /// One instruction each.
    pub lines: Vec<Line>,
    rng: Rng,
    wave64: bool,
    diverges: bool,
}

impl Program {
    pub fn new(seed: u64, wave64: bool, diverges: bool) -> Self {
        let mut program = Self {
            lines: Vec::new(),
            rng: Rng::with_seed(seed),
            wave64,
            diverges,
        };
        program.sequence(0);
        program.plain("s_endpgm".into(), vec![], vec![]);
        program
    }

    pub fn assembly(&self, name: &str) -> String {
        let lines = self.lines.iter().enumerate();
        let lines = lines.map(|(at, line)| format!("@{at}: {}\n", line.text));
        let body = String::from_iter(lines).replace('@', &format!(".L{name}_"));
        format!(".type {name},@function\n{name}:\n{body}.size {name}, .-{name}\n")
    }

    /// What one lane needs before each line: go round until nothing changes.
    pub fn naive_liveness(&self) -> Vec<BTreeSet<Name>> {
        let mut live = vec![BTreeSet::new(); self.lines.len() + 1];
        loop {
            let mut changed = false;
            for (at, line) in self.lines.iter().enumerate().rev() {
                let next = line
                    .jumps
                    .iter()
                    .copied()
                    .chain((!line.skips_next).then_some(at + 1));
                let mut needed: BTreeSet<Name> = next.flat_map(|to| &live[to]).copied().collect();
                needed.retain(|name| !line.kills.contains(name));
                needed.extend(&line.reads);
                changed |= needed != live[at];
                live[at] = needed;
            }
            if !changed {
                return live;
            }
        }
    }

    /// Statements, among which uniform branches jump at will.
    fn sequence(&mut self, depth: u32) {
        let (mut starts, mut branches) = (Vec::new(), Vec::new());
        for _ in 0..self.rng.u32(2..12 - 2 * depth) {
            starts.push(self.lines.len());
            match self.rng.u32(0..12) {
                0 => branches.push(self.plain(String::new(), vec![], vec![])),
                1 | 2 if self.diverges && depth < 3 => self.branch(depth),
                3 if self.diverges && depth < 3 => self.repeat(depth),
                _ => self.operation(),
            }
        }
        for at in branches {
            let target = starts[self.rng.usize(..starts.len())];
            self.lines[at].text = format!("s_cbranch_scc0 @{target}");
            self.lines[at].jumps.push(target);
        }
    }

    fn branch(&mut self, depth: u32) {
        let (saved, spare) = (self.mask(depth + 1), self.mask(0));
        let has_else = self.rng.bool();
        self.compare();
        let fork = self.lines.len() - 1;
        if self.rng.bool() {
            self.manage(&format!("s_and_saveexec_B {saved}, VCC"));
            if has_else {
                self.manage(&format!("s_xor_B {saved}, EXEC, {saved}"));
            }
        } else {
            self.manage(&format!("s_mov_B {saved}, EXEC"));
            self.manage(&format!("s_and_B {spare}, {saved}, VCC"));
            if has_else {
                self.manage(&format!("s_xor_B {saved}, {spare}, {saved}"));
            }
            self.manage(&format!("s_mov_B EXEC, {spare}"));
        }
        let then = self.side(depth);
        if has_else {
            let flip = self.manage(&format!("s_or_saveexec_B {saved}, {saved}"));
            self.manage(&format!("s_xor_B EXEC, EXEC, {saved}"));
            let otherwise = self.side(depth);
            self.lines[flip].jumps.push(otherwise.end);
            self.lines[flip].skips_next = true;
            self.lines[fork].jumps.push(otherwise.start);
            self.wait(then, otherwise.start);
            self.wait(otherwise.clone(), otherwise.end);
        } else {
            self.lines[fork].jumps.push(then.end);
            self.wait(then.clone(), then.end);
        }
        self.manage(&format!("s_or_B EXEC, EXEC, {saved}"));
    }

    /// One side of a branch, which the wave may skip if no lane takes it.
    fn side(&mut self, depth: u32) -> Range<usize> {
        let skip = self.manage("s_nop 0");
        self.sequence(depth + 1);
        if self.rng.bool() {
            self.lines[skip].text = format!("s_cbranch_execz @{}", self.lines.len());
        }
        skip..self.lines.len()
    }

    fn repeat(&mut self, depth: u32) {
        let done = self.mask(depth + 1);
        let start = self.manage(&format!("s_mov_B {done}, 0")) + 1;
        self.sequence(depth + 1);
        self.compare();
        self.manage(&format!("s_or_B {done}, VCC, {done}"));
        self.manage(&format!("s_andn2_B EXEC, EXEC, {done}"));
        let back = self.manage(&format!("s_cbranch_execnz @{start}"));
        self.lines[back].jumps.push(start);
        self.wait(start..back, back + 1);
        self.manage(&format!("s_or_B EXEC, EXEC, {done}"));
    }

    fn wait(&mut self, during: Range<usize>, at: usize) {
        let lists = self.lines[during]
            .iter_mut()
            .flat_map(|line| &mut line.waiting);
        lists.for_each(|waiting| waiting.push(at));
    }

    fn compare(&mut self) {
        let (a, reads) = self.tuple(1);
        let text = self.for_wave(&format!("v_cmp_eq_u32 VCC, 0, {a}"));
        self.plain(text, reads, vec![]);
    }

    fn operation(&mut self) {
        let [(a, in_a), (b, in_b), (d, in_d)] = [1; 3].map(|width| self.tuple(width));
        let [(p, in_p), (q, in_q), (x, in_x), (y, in_y)] = [2, 2, 4, 4].map(|n| self.tuple(n));
        let [s, t] = [(); 2].map(|()| self.rng.u32(..FIRST_MASK));
        let (in_s, in_t) = (vec![('s', s)], vec![('s', t)]);
        let (text, reads, kills) = match self.rng.u32(0..11) {
            0 | 1 => (format!("v_mov_b32 {d}, s{s}"), vec![in_s], in_d),
            2 => (format!("v_add_f32 {d}, {a}, {b}"), vec![in_a, in_b], in_d),
            3 => (
                format!("v_fmac_f32 {d}, {a}, {b}"),
                vec![in_a, in_b, in_d],
                vec![],
            ),
            4 => (format!("ds_read_u16_d16 {d}, {a}"), vec![in_a], vec![]),
            5 => (format!("v_lshlrev_b64 {p}, 1, {q}"), vec![in_q], in_p),
            6 => (format!("ds_read_b128 {x}, {a}"), vec![in_a], in_x),
            7 => (format!("s_not_b32 s{t}, s{s}"), vec![in_s], in_t),
            8 => (
                format!("v_mad_u64_u32 {p}, VCC, {a}, {b}, {q}"),
                vec![in_a, in_b, in_q],
                in_p,
            ),
            9 if self.wave64 => (
                format!("v_mfma_f32_16x16x4f32 {x}, {a}, {b}, {y}"),
                vec![in_a, in_b, in_y],
                in_x,
            ),
            _ => (format!("ds_write_b64 {a}, {p}"), vec![in_a, in_p], vec![]),
        };
        self.plain(self.for_wave(&text), reads.concat(), kills);
    }

    fn tuple(&mut self, width: u32) -> (String, Vec<Name>) {
        let first = self.rng.u32(..=VGPRS - width) & !u32::from(width > 1);
        let names = (first..first + width).map(|number| ('v', number));
        (format!("v[{first}:{}]", first + width - 1), names.collect())
    }

    fn mask(&self, number: u32) -> String {
        let first = FIRST_MASK + 2 * number;
        format!("s[{first}:{}]", first + u32::from(self.wave64))
    }

    fn for_wave(&self, text: &str) -> String {
        let [size, exec, vcc] = if self.wave64 {
            ["_b64", "exec", "vcc"]
        } else {
            ["_b32", "exec_lo", "vcc_lo"]
        };
        text.replace("_B", size)
            .replace("EXEC", exec)
            .replace("VCC", vcc)
    }

    fn manage(&mut self, text: &str) -> usize {
        let at = self.plain(self.for_wave(text), vec![], vec![]);
        self.lines[at].waiting = None;
        at
    }

    fn plain(&mut self, text: String, reads: Vec<Name>, kills: Vec<Name>) -> usize {
        self.lines.push(Line {
            text,
            reads,
            kills,
            waiting: Some(Vec::new()),
            ..Line::default()
        });
        self.lines.len() - 1
    }
}
