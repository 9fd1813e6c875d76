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
//! | `shape N` | Starts a list of forms, which many opcodes can share |
//! | `form LENGTH MASK VALUE TRAITS FIELD...` | The operands, when the masked bits are the opcode's plus `VALUE` |
//! | `op LETTERS BITS MNEMONIC OP BYTES SHAPE` | An opcode, in the order of its bits |
//!
//! The first word leads to a short run of rows, and the first row that matches is the instruction.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::field::{self, Codes, Field, ScalarCode};
use super::op::Op;
use super::operand::{File, Value};

/// The format of the instructions that share their top nine bits.
#[derive(Clone, Copy, Default)]
pub(super) struct Group {
    first_key: u16,
    mask: u16,
    shift: u8,
    /// The length that most of them have.
    pub(super) usual_length: u8,
}

impl Group {
    /// Numbers the opcodes that the first word can tell apart. Key 0 has no instruction.
    pub(super) fn key(self, word: u32) -> usize {
        usize::from(self.first_key) + (word >> self.shift & u32::from(self.mask)) as usize
    }
}

#[derive(Debug)]
pub(super) struct Opcode {
    pub(super) mnemonic: &'static str,
    pub(super) op: Op,
    pub(super) access_size: u8,
}

#[derive(Clone, Debug)]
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
    fields: Range<usize>,
}

/// One form of one opcode.
pub(super) struct Row {
    pub(super) value: u128,
    pub(super) form: u16,
    pub(super) opcode: u16,
}

pub(super) struct Table {
    pub(super) groups: [Group; 512],
    /// The rows of key `k` are `starts[k]..starts[k + 1]`.
    pub(super) starts: Vec<u16>,
    pub(super) rows: Vec<Row>,
    pub(super) opcodes: Vec<Opcode>,
    pub(super) forms: Vec<Form>,
    pub(super) codes: Codes,
    fields: Vec<Field>,
}

type Words = std::str::SplitAsciiWhitespace<'static>;

fn number<T: std::str::FromStr>(words: &mut Words) -> Option<T> {
    words.next()?.parse().ok()
}

fn hex(words: &mut Words) -> Option<u128> {
    u128::from_str_radix(words.next()?, 16).ok()
}

impl Table {
    pub(super) fn parse(text: &'static str, letter: char, mut wave64: bool) -> Option<Self> {
        let mut table = Self {
            groups: [Group::default(); 512],
            starts: Vec::new(),
            rows: Vec::new(),
            opcodes: Vec::new(),
            forms: Vec::new(),
            codes: Codes {
                scalars: field::constant_codes(),
                vgprs: 0,
            },
            fields: Vec::new(),
        };
        let mut keys = 1;
        let mut shapes: Vec<Range<usize>> = Vec::new();
        let mut seen_fields = FxHashMap::default();
        for line in text.lines() {
            let mut words = line.split_ascii_whitespace();
            match words.next()? {
                "#" | "table" => {}
                "waves" => wave64 = !line.contains("32") || wave64 && line.contains("64"),
                "vgprs" => table.codes.vgprs = number(&mut words)?,
                "scalar" => table.add_scalars(words)?,
                "format" => table.add_format(words, &mut keys)?,
                "shape" => shapes.push(table.forms.len()..table.forms.len()),
                "form" => {
                    table.add_form(words, wave64, &mut seen_fields)?;
                    shapes.last_mut()?.end = table.forms.len();
                }
                "op" if words.next()?.contains(letter) => table.add_opcode(words, &shapes)?,
                "op" => {}
                _ => return None,
            }
        }
        let end = table.rows.len().try_into().ok()?;
        table.starts.resize(usize::from(keys) + 1, end);
        Some(table)
    }

    fn add_scalars(&mut self, mut words: Words) -> Option<()> {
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

    fn add_format(&mut self, mut words: Words, keys: &mut u16) -> Option<()> {
        let _name = words.next()?;
        let (first, count): (usize, usize) = (number(&mut words)?, number(&mut words)?);
        let (shift, bits): (u8, u8) = (number(&mut words)?, number(&mut words)?);
        let usual_length = number(&mut words)?;
        for group in self.groups.get_mut(first..first + count)? {
            *group = Group {
                first_key: *keys,
                mask: (1 << bits) - 1,
                shift,
                usual_length,
            };
        }
        *keys += 1 << bits;
        Some(())
    }

    fn add_form(
        &mut self,
        mut words: Words,
        wave64: bool,
        seen_fields: &mut FxHashMap<&'static str, Option<Field>>,
    ) -> Option<()> {
        let length = number(&mut words)?;
        let (mask, value) = (hex(&mut words)?, hex(&mut words)?);
        let mut form = Form {
            mask,
            value,
            length,
            addresses_lds: false,
            open_ended: false,
            modifiers: 0,
            fields: self.fields.len()..self.fields.len(),
        };
        for name in words.next()?.split(',') {
            match name {
                "wave32" | "wave64" if wave64 != (name == "wave64") => return Some(()),
                "wave32" | "wave64" | "-" => {}
                "lds" => form.addresses_lds = true,
                "open" => form.open_ended = true,
                _ => form.modifiers = u128::from_str_radix(name.strip_prefix("mod=")?, 16).ok()?,
            }
        }
        for text in words {
            let parse = || Field::parse(text, if wave64 { 2 } else { 1 });
            let field = *seen_fields.entry(text).or_insert_with(parse);
            self.fields.push(field?);
        }
        form.fields.end = self.fields.len();
        self.forms.push(form);
        Some(())
    }

    fn add_opcode(&mut self, mut words: Words, shapes: &[Range<usize>]) -> Option<()> {
        let bits = hex(&mut words)?;
        let opcode = self.opcodes.len().try_into().ok()?;
        self.opcodes.push(Opcode {
            mnemonic: words.next()?,
            op: Op::parse(words.next()?)?,
            access_size: number(&mut words)?,
        });
        let key = self.group(bits as u32).key(bits as u32);
        if key + 1 < self.starts.len() {
            return None; // out of order
        }
        self.starts
            .resize(key + 1, self.rows.len().try_into().ok()?);
        for form in shapes.get(number::<usize>(&mut words)?)?.clone() {
            self.rows.push(Row {
                value: bits | self.forms[form].value,
                form: form.try_into().ok()?,
                opcode,
            });
        }
        Some(())
    }

    pub(super) fn group(&self, word: u32) -> Group {
        self.groups[(word >> 23) as usize]
    }

    /// The rows that an instruction with this first word may be.
    pub(super) fn candidates(&self, word: u32) -> &[Row] {
        let key = self.group(word).key(word);
        &self.rows[self.starts[key].into()..self.starts[key + 1].into()]
    }

    pub(super) fn form(&self, row: &Row) -> &Form {
        &self.forms[usize::from(row.form)]
    }

    pub(super) fn opcode(&self, row: &Row) -> &Opcode {
        &self.opcodes[usize::from(row.opcode)]
    }

    pub(super) fn fields(&self, form: &Form) -> &[Field] {
        &self.fields[form.fields.clone()]
    }
}
