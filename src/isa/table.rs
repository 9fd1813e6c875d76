//! One processor's instructions, parsed from a generated text file.
//!
//! A file serves a family of processors, each known by a letter. Its lines are:
//!
//! | Line | Says |
//! | --- | --- |
//! | `table LETTER PROCESSOR...` | Who uses a letter |
//! | `waves SIZE...` | The wave sizes there are |
//! | `vgprs COUNT` | How many VGPRs can be named |
//! | `scalar NAME FIRST COUNT` | What some scalar operand codes stand for |
//! | `format NAME FIRST COUNT SHIFT BITS LENGTH` | For these values of the top nine bits, where the opcode is |
//! | `form SHAPE LENGTH MASK VALUE TRAITS FIELD...` | The operands of the opcodes of this shape, when the masked bits are the opcode's plus `VALUE` |
//! | `op LETTERS BITS MNEMONIC OP BYTES SHAPE` | An opcode |
//!
//! An instruction's first word selects a short run of rows, and the first row that matches is the instruction. A
//! program uses few opcodes, so only the header is parsed up front. The other lines are sorted, and are found by binary
//! search in the text when an instruction first needs them. Most opcodes are only ever met in their first form, so each
//! later form is parsed only when the earlier forms have not matched.

use std::iter::successors;
use std::sync::OnceLock;

use memchr::{memchr, memrchr};

use super::field::{self, Codes, OperandField, ScalarCode};
use super::op::Op;
use super::operand::{File, Slot, Value};
use super::usage::Uses;

/// The `expect` message for table parsing. It cannot fail in use, since the tests parse every line of every table.
pub(super) const WELL_FORMED: &str = "the built-in tables are well formed";

/// The format of the instructions that share their top nine bits.
#[derive(Clone, Copy, Default)]
#[repr(align(8))]
pub(super) struct FormatGroup {
    first_key: u16,
    mask: u16,
    shift: u8,
    /// The length in bytes of most instructions of this format.
    pub(super) usual_length: u8,
}

impl FormatGroup {
    /// The *opcode key*, which numbers the opcodes that a first word can tell apart. Key 0 has no instruction.
    #[inline(always)]
    pub(super) fn key(&self, word: u32) -> usize {
        usize::from(self.first_key) + (word >> self.shift & u32::from(self.mask)) as usize
    }
}

pub(super) struct Form {
    pub(super) mask: u128,
    value: u128,
    /// The instruction's length in bytes, without any literal constant after it.
    pub(super) length: u8,
    pub(super) addresses_lds: bool,
    /// Whether the encoding leaves unsaid how many registers the address has, as image instructions before gfx10 do.
    pub(super) open_ended: bool,
    /// The bits that, when set, make the instruction modify a source or its result, as a negation does.
    pub(super) modifiers: u128,
    pub(super) fields: Vec<OperandField>,
    /// For each slot, the index of its first field, or `u8::MAX` if it has none.
    by_slot: [u8; Slot::COUNT],
    /// The table text after this form's line, from which `next`, the next form of the same shape, is parsed.
    later_lines: &'static str,
    next: Lazy<Form>,
}

/// One form of one opcode.
pub(super) struct Row {
    pub(super) value: u128,
    pub(super) form: &'static Form,
    pub(super) codes: &'static Codes,
    pub(super) uses: Uses,
    pub(super) opcode: Opcode,
    /// The row to try if this one does not match: the next with the same opcode key.
    next: Lazy<Row>,
}

/// An `op` line.
#[derive(Clone, Copy)]
pub(super) struct Opcode {
    pub(super) mnemonic: &'static str,
    pub(super) op: Op,
    pub(super) access_size: u8,
    uses: Uses,
    key: usize,
    bits: u128,
    shape: usize,
    later_lines: &'static str,
}

/// A table entry that is parsed on first use, and is `None` if it does not exist.
type Lazy<T> = OnceLock<Option<Box<T>>>;

fn lazy_list<T>(count: usize) -> Vec<Lazy<T>> {
    std::iter::repeat_with(OnceLock::new).take(count).collect()
}

fn parsed<T>(lazy: &'static Lazy<T>, parse: impl FnOnce() -> Option<T>) -> Option<&'static T> {
    lazy.get_or_init(|| parse().map(Box::new)).as_deref()
}

pub(super) struct Table {
    pub(super) codes: Codes,
    groups: [FormatGroup; 512],
    letter: char,
    wave64: bool,
    form_lines: &'static str,
    op_lines: &'static str,
    /// The first form of each operand shape, indexed by the shape's number.
    shapes: Vec<Lazy<Form>>,
    /// The first row of each opcode key, indexed by the key.
    rows: Vec<Lazy<Row>>,
}

type Tokens = std::str::SplitAsciiWhitespace<'static>;

fn number<T: std::str::FromStr>(words: &mut Tokens) -> Option<T> {
    words.next()?.parse().ok()
}

fn hex(digits: &str) -> Option<u128> {
    u128::from_str_radix(digits, 16).ok()
}

/// Splits `text` by binary search at the first line for which `before` is false. All such lines must come last.
fn partition(
    text: &'static str,
    before: impl Fn(&'static str) -> bool,
) -> (&'static str, &'static str) {
    let (mut low, mut high) = (0, text.len());
    while low < high {
        let bytes = text.as_bytes();
        let start = memrchr(b'\n', &bytes[..low.midpoint(high)]).map_or(0, |end| end + 1);
        let end = memchr(b'\n', &bytes[start..]).map_or(text.len(), |length| start + length + 1);
        let line = &text[start..end];
        if before(line) {
            low = end;
        } else {
            high = start;
        }
    }
    text.split_at(low)
}

/// Each line of `text`, with the text after it.
fn lines(text: &'static str) -> impl Iterator<Item = (&'static str, &'static str)> {
    let first = |text: &'static str| text.split_once('\n');
    successors(first(text), move |&(_, rest)| first(rest))
}

fn shape_of(form_line: &str) -> Option<usize> {
    form_line.split_ascii_whitespace().nth(1)?.parse().ok()
}

impl Table {
    pub(super) fn parse(text: &'static str, letter: char, wave64: bool) -> Option<Self> {
        let (text, op_lines) = partition(text, |line| !line.starts_with("op "));
        let (header, form_lines) = partition(text, |line| !line.starts_with("form "));
        let mut table = Self {
            codes: Codes {
                scalars: field::constant_codes(),
                vgprs: 0,
            },
            groups: [FormatGroup::default(); 512],
            letter,
            wave64,
            form_lines,
            op_lines,
            shapes: lazy_list(shape_of(form_lines.lines().next_back()?)? + 1),
            rows: Vec::new(),
        };
        let mut keys = 1;
        for line in header.lines() {
            let mut words = line.split_ascii_whitespace();
            match words.next()? {
                "#" | "table" => {}
                "waves" => table.wave64 = !line.contains("32") || wave64 && line.contains("64"),
                "vgprs" => table.codes.vgprs = number(&mut words)?,
                "scalar" => table.add_scalars(words)?,
                "format" => table.add_format(words, &mut keys)?,
                _ => return None,
            }
        }
        table.rows = lazy_list(keys.into());
        Some(table)
    }

    fn add_scalars(&mut self, mut words: Tokens) -> Option<()> {
        let name = words.next()?;
        let (first, size): (u8, u8) = (number(&mut words)?, number(&mut words)?);
        for index in 0..size {
            let register = |file| ScalarCode::Register { file, index, size };
            self.codes.scalars[usize::from(first + index)] = match name {
                "s" => register(File::Sgpr),
                "vcc" => register(File::Vcc),
                "exec" => register(File::Exec),
                "m0" => register(File::M0),
                "scc" => register(File::Scc),
                "flat_scratch" => register(File::FlatScratch),
                "xnack_mask" => register(File::XnackMask),
                "ttmp" => register(File::Ttmp),
                "trap" => register(File::Trap),
                "null" => ScalarCode::Constant(Value::Null),
                "status" => ScalarCode::Constant(Value::Status(first + index)),
                "literal64" => ScalarCode::Constant(Value::Literal64(0)),
                _ => return None,
            };
        }
        Some(())
    }

    fn add_format(&mut self, mut words: Tokens, keys: &mut u16) -> Option<()> {
        let _name = words.next()?;
        let (first, count): (usize, usize) = (number(&mut words)?, number(&mut words)?);
        let (shift, bits): (u8, u8) = (number(&mut words)?, number(&mut words)?);
        let usual_length = number(&mut words)?;
        for group in self.groups.get_mut(first..first + count)? {
            *group = FormatGroup {
                first_key: *keys,
                mask: (1 << bits) - 1,
                shift,
                usual_length,
            };
        }
        *keys += 1 << bits;
        Some(())
    }

    #[inline(always)]
    pub(super) fn group(&self, word: u32) -> &FormatGroup {
        &self.groups[(word >> 23) as usize]
    }

    pub(super) fn key_count(&self) -> usize {
        self.rows.len()
    }

    /// The rows that an instruction with this key may be.
    pub(super) fn rows(&'static self, key: usize) -> impl Iterator<Item = &'static Row> {
        let mut last = None;
        // This avoids `successors`, which would parse one row ahead.
        std::iter::from_fn(move || {
            last = Some(match last {
                None => self.first_row(key)?,
                Some(row) => self.row_after(row)?,
            });
            last
        })
    }

    pub(super) fn first_row(&'static self, key: usize) -> Option<&'static Row> {
        parsed(&self.rows[key], || {
            let (_, text) = partition(self.op_lines, |line| self.key_of(line) < Some(key));
            self.find_opcode(text, key)
        })
    }

    pub(super) fn row_after(&'static self, row: &'static Row) -> Option<&'static Row> {
        parsed(&row.next, || {
            let Form {
                later_lines, next, ..
            } = row.form;
            match parsed(next, || self.find_form(later_lines, row.opcode.shape)) {
                Some(form) => Some(Row::new(row.opcode, form, &self.codes)),
                None => self.find_opcode(row.opcode.later_lines, row.opcode.key),
            }
        })
    }

    fn key_of(&self, op_line: &str) -> Option<usize> {
        let word = hex(op_line.split_ascii_whitespace().nth(2)?)? as u32;
        Some(self.group(word).key(word))
    }

    /// The first row for this processor among the leading lines of `text` that have `key`.
    fn find_opcode(&'static self, text: &'static str, key: usize) -> Option<Row> {
        let is_ours = |line: &str| {
            let letters = line.split_ascii_whitespace().nth(1);
            letters.is_some_and(|letters| letters.contains(self.letter))
        };
        lines(text)
            .take_while(|&(line, _)| self.key_of(line) == Some(key))
            .filter(|&(line, _)| is_ours(line))
            .find_map(|(line, later_lines)| {
                let opcode = Opcode::parse(line, key, later_lines).expect(WELL_FORMED);
                Some(Row::new(
                    opcode,
                    self.first_form(opcode.shape)?,
                    &self.codes,
                ))
            })
    }

    fn first_form(&'static self, shape: usize) -> Option<&'static Form> {
        parsed(&self.shapes[shape], || {
            let (_, text) = partition(self.form_lines, |line| shape_of(line) < Some(shape));
            self.find_form(text, shape)
        })
    }

    /// The first form for this wave size among the leading lines of `text` that have `shape`.
    fn find_form(&self, text: &'static str, shape: usize) -> Option<Form> {
        let (mask_width, other_wave) = if self.wave64 {
            (2, "wave32")
        } else {
            (1, "wave64")
        };
        let (line, later_lines) = lines(text)
            .take_while(|&(line, _)| shape_of(line) == Some(shape))
            .find(|(line, _)| !line.contains(other_wave))?;
        Some(Form::parse(line, later_lines, mask_width).expect(WELL_FORMED))
    }
}

impl Opcode {
    fn parse(line: &'static str, key: usize, later_lines: &'static str) -> Option<Self> {
        let mut words = line.split_ascii_whitespace();
        let (bits, mnemonic) = (hex(words.nth(2)?)?, words.next()?);
        let op = Op::parse(words.next()?)?;
        Some(Self {
            key,
            bits,
            mnemonic,
            op,
            access_size: number(&mut words)?,
            shape: number(&mut words)?,
            uses: Uses::of_opcode(op, mnemonic),
            later_lines,
        })
    }
}

impl Row {
    fn new(opcode: Opcode, form: &'static Form, codes: &'static Codes) -> Self {
        Self {
            value: opcode.bits | form.value,
            form,
            codes,
            uses: opcode.uses | Uses::of_form(opcode.op, form),
            opcode,
            next: OnceLock::new(),
        }
    }
}

impl Form {
    #[inline(always)]
    pub(super) fn field(&self, slot: Slot) -> Option<&OperandField> {
        self.fields.get(usize::from(self.by_slot[slot as usize]))
    }

    fn parse(line: &'static str, later_lines: &'static str, mask_width: u8) -> Option<Self> {
        let mut words = line.split_ascii_whitespace();
        let length = words.nth(2)?.parse().ok()?;
        let (mask, value) = (hex(words.next()?)?, hex(words.next()?)?);
        let traits = words.next()?.split([',']);
        let fields = words.map(|text| OperandField::parse(text, mask_width));
        let mut form = Self {
            mask,
            value,
            length,
            addresses_lds: false,
            open_ended: false,
            modifiers: 0,
            fields: fields.collect::<Option<_>>()?,
            by_slot: [u8::MAX; _],
            later_lines,
            next: OnceLock::new(),
        };
        for (index, field) in form.fields.iter().enumerate().rev() {
            form.by_slot[field.slot as usize] = index as u8;
        }
        for name in traits {
            match name {
                "wave32" | "wave64" | "-" => {}
                "lds" => form.addresses_lds = true,
                "open" => form.open_ended = true,
                _ => form.modifiers = hex(name.strip_prefix("mod=")?)?,
            }
        }
        Some(form)
    }
}

impl Uses {
    fn of_form(op: Op, form: &Form) -> Self {
        let is_64_bit = || {
            matches!(
                form.fields.first().map(|dst| dst.width),
                Some(field::Width::Fixed(2))
            )
        };
        let own = match op {
            Op::GetPc => Self::GET_PC,
            Op::SwapPc => Self::SWAP_PC,
            Op::SetPc => Self::SET_PC,
            Op::Call => Self::CALL,
            Op::AddPc | Op::OtherJump => Self::OTHER_JUMP,
            Op::Scratch => Self::SCRATCH,
            Op::Buffer => Self::BUFFER,
            Op::Flat => Self::FLAT,
            Op::RelativeVgpr => Self::RELATIVE_VGPR,
            Op::RelativeSgpr => Self::RELATIVE_SGPR,
            Op::Matrix => Self::MATRIX,
            Op::SaveExec if is_64_bit() => Self::WAVE64,
            Op::SaveExec | Op::Dual => Self::WAVE32,
            Op::SetVgprMsb => Self::UNUSUAL,
            Op::Branch | Op::BranchIf | Op::EndProgram => Self::BRANCH_OR_END,
            _ => Self(0),
        };
        own | Self::LDS.when(form.addresses_lds) | Self::UNTOLD_VGPRS.when(form.open_ended)
    }
}
