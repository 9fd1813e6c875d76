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
//! The first word leads to a short run of rows, and the first row that matches is the instruction.
//! A program uses few opcodes, so only the header is parsed at once. The other lines are sorted,
//! and are found by binary search in the text when an instruction first needs them.

use std::sync::OnceLock;

use memchr::{memchr, memrchr};

use super::field::{self, Codes, OperandField, ScalarCode};
use super::op::Op;
use super::operand::{File, Slot, Value};
use super::usage::Uses;

/// The tests read every line of every table.
pub(super) const WELL_FORMED: &str = "the built-in tables are well formed";

/// The format of the instructions that share their top nine bits.
#[derive(Clone, Copy, Default)]
#[repr(align(8))]
pub(super) struct FormatGroup {
    first_key: u16,
    mask: u16,
    shift: u8,
    /// The length that most of them have.
    pub(super) usual_length: u8,
}

impl FormatGroup {
    /// Numbers the opcodes that the first word can tell apart. Key 0 has no instruction.
    #[inline(always)]
    pub(super) fn key(&self, word: u32) -> usize {
        usize::from(self.first_key) + (word >> self.shift & u32::from(self.mask)) as usize
    }
}

pub(super) struct Form {
    pub(super) mask: u128,
    value: u128,
    /// Without a literal.
    pub(super) length: u8,
    pub(super) addresses_lds: bool,
    /// The encoding does not say how wide the address is.
    pub(super) open_ended: bool,
    /// Bits that, when set, change a source or the result on its way.
    pub(super) modifiers: u128,
    pub(super) fields: Vec<OperandField>,
    /// By slot, the index of its first field, or one past any.
    by_slot: [u8; Slot::COUNT],
}

/// One form of one opcode.
pub(super) struct Row {
    pub(super) value: u128,
    pub(super) form: &'static Form,
    pub(super) codes: &'static Codes,
    pub(super) mnemonic: &'static str,
    pub(super) op: Op,
    pub(super) access_size: u8,
    pub(super) uses: Uses,
}

/// A list that is worked out when it is first needed.
type Lazy<T> = OnceLock<Box<[T]>>;

fn lazy_lists<T>(count: usize) -> Vec<Lazy<T>> {
    std::iter::repeat_with(OnceLock::new).take(count).collect()
}

pub(super) struct Table {
    pub(super) codes: Codes,
    groups: [FormatGroup; 512],
    letter: char,
    wave64: bool,
    form_lines: &'static str,
    op_lines: &'static str,
    shapes: Vec<Lazy<Form>>,
    /// By key.
    rows: Vec<Lazy<Row>>,
}

type Tokens = std::str::SplitAsciiWhitespace<'static>;

fn number<T: std::str::FromStr>(words: &mut Tokens) -> Option<T> {
    words.next()?.parse().ok()
}

fn hex(digits: &str) -> Option<u128> {
    u128::from_str_radix(digits, 16).ok()
}

/// Splits `text` before its first line that is not `before`. Such lines must all come last.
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

/// The lines of a sorted `text` whose key is `wanted`.
fn lines_with(
    text: &'static str,
    key: impl Fn(&'static str) -> Option<usize>,
    wanted: usize,
) -> impl Iterator<Item = &'static str> {
    let (_, rest) = partition(text, |line| key(line) < Some(wanted));
    rest.lines()
        .take_while(move |line| key(line) == Some(wanted))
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
            shapes: lazy_lists(shape_of(form_lines.lines().next_back()?)? + 1),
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
        table.rows = lazy_lists(keys.into());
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
    pub(super) fn rows(&'static self, key: usize) -> &'static [Row] {
        self.rows[key].get_or_init(|| self.parse_rows(key).expect(WELL_FORMED))
    }

    fn parse_rows(&'static self, key: usize) -> Option<Box<[Row]>> {
        let key_of = |line: &str| {
            let word = hex(line.split_ascii_whitespace().nth(2)?)? as u32;
            Some(self.group(word).key(word))
        };
        let mut rows = Vec::new();
        for line in lines_with(self.op_lines, key_of, key) {
            let mut words = line.split_ascii_whitespace();
            if !words.nth(1)?.contains(self.letter) {
                continue;
            }
            let (bits, mnemonic) = (hex(words.next()?)?, words.next()?);
            let (op, access_size) = (Op::parse(words.next()?)?, number(&mut words)?);
            let shape: usize = number(&mut words)?;
            let forms = self
                .shapes
                .get(shape)?
                .get_or_init(|| self.parse_shape(shape).expect(WELL_FORMED));
            let of_name = Uses::of_opcode(op, mnemonic);
            rows.extend(forms.iter().map(|form| Row {
                value: bits | form.value,
                form,
                codes: &self.codes,
                mnemonic,
                op,
                access_size,
                uses: of_name | Uses::of_form(op, form),
            }));
        }
        Some(rows.into())
    }

    fn parse_shape(&self, shape: usize) -> Option<Box<[Form]>> {
        let (mask_width, other_wave) = if self.wave64 {
            (2, "wave32")
        } else {
            (1, "wave64")
        };
        let lines = lines_with(self.form_lines, shape_of, shape);
        lines
            .filter(|line| !line.contains(other_wave))
            .map(|line| Form::parse(line, mask_width))
            .collect()
    }
}

impl Form {
    #[inline(always)]
    pub(super) fn field(&self, slot: Slot) -> Option<&OperandField> {
        self.fields.get(usize::from(self.by_slot[slot as usize]))
    }

    fn parse(line: &'static str, mask_width: u8) -> Option<Self> {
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
