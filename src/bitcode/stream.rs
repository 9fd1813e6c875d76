//! LLVM's bitstream: nested blocks of records, whose fields have the widths that abbreviations give.
//!
//! The format is in LLVM's `BitCodeFormat.rst`. A block starts with its length, so a reader pays only
//! for the blocks that it enters.

use rustc_hash::FxHashMap;

const MAGIC: &[u8] = b"BC\xc0\xde";
const BLOCK_INFO: u64 = 0;
const SET_BLOCK_ID: u64 = 1;
/// The VBR chunk width of the fields of an unabbreviated record.
const PLAIN_WIDTH: u32 = 6;
const CHAR6: &[u8; 64] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";

#[derive(Clone, Copy)]
enum Field {
    Literal(u64),
    Fixed(u32),
    Variable(u32),
    Char6,
    /// The next field of the abbreviation is the element type.
    Array,
    Blob,
}

type Abbreviation = Vec<Field>;

/// The abbreviations that the BLOCKINFO block defines, by the id of the blocks that they apply to.
#[derive(Default)]
pub(super) struct SharedAbbreviations(FxHashMap<u64, Vec<Abbreviation>>);

/// A reader within one block. Every method returns `None` on malformed input.
pub(super) struct Block<'b> {
    /// The file, up to the end of this block.
    bytes: &'b [u8],
    bit: usize,
    code_width: u32,
    abbreviations: Vec<Abbreviation>,
}

pub(super) enum Entry<'b> {
    Nested(Nested<'b>),
    Record(Record<'b>),
    End,
}

/// A block that has been stepped over, and can be entered.
pub(super) struct Nested<'b> {
    pub id: u64,
    block: Block<'b>,
}

#[derive(Default)]
pub(super) struct Record<'b> {
    pub code: u64,
    pub fields: Vec<u64>,
    pub blob: &'b [u8],
}

impl<'b> Block<'b> {
    pub fn of_file(bytes: &'b [u8]) -> Option<Self> {
        bytes.starts_with(MAGIC).then(|| Self {
            bytes,
            bit: MAGIC.len() * 8,
            code_width: 2,
            abbreviations: Vec::new(),
        })
    }

    pub fn next(&mut self) -> Option<Entry<'b>> {
        loop {
            // The top level has no END_BLOCK marker, and may end in padding.
            if self.code_width == 2 && self.bytes.len() * 8 < self.bit + 32 {
                return Some(Entry::End);
            }
            return match self.fixed(self.code_width)? {
                0 => Some(Entry::End),
                1 => self.nested().map(Entry::Nested),
                2 => {
                    let abbreviation = self.abbreviation()?;
                    self.abbreviations.push(abbreviation);
                    continue;
                }
                3 => self.plain_record().map(Entry::Record),
                code => self.abbreviated_record(code - 4).map(Entry::Record),
            };
        }
    }

    /// Visits this block's own records, and none of a nested block.
    pub fn each_record(mut self, mut visit: impl FnMut(Record<'b>)) -> Option<()> {
        loop {
            match self.next()? {
                Entry::Record(record) => visit(record),
                Entry::Nested(_) => {}
                Entry::End => return Some(()),
            }
        }
    }

    fn fixed(&mut self, width: u32) -> Option<u64> {
        let end = self.bit + width as usize;
        let bytes = self.bytes.get(self.bit / 8..end.div_ceil(8))?;
        let word = bytes
            .iter()
            .rfold(0u64, |word, &byte| word << 8 | u64::from(byte));
        let value = word >> (self.bit % 8) & ((1 << width) - 1);
        self.bit = end;
        Some(value)
    }

    /// Reads a variable-width (VBR) integer: the top bit of each chunk says whether another chunk follows.
    fn variable(&mut self, width: u32) -> Option<u64> {
        let more = 1 << (width - 1);
        let (mut value, mut shift) = (0, 0);
        loop {
            let piece = self.fixed(width)?;
            value |= (piece & !more).checked_shl(shift)?;
            if piece & more == 0 {
                return Some(value);
            }
            shift += width - 1;
        }
    }

    fn width(&mut self, own_width: u32) -> Option<u32> {
        let width = self.variable(own_width)?;
        (width <= 32).then_some(width as u32)
    }

    /// Skips `length` bytes, padded to a 32-bit boundary at both ends, and returns their range.
    fn take(&mut self, length: u64) -> Option<std::ops::Range<usize>> {
        let start = self.bit.next_multiple_of(32) / 8;
        let end = start.checked_add(length.try_into().ok()?)?;
        self.bytes.get(start..end)?;
        self.bit = end.next_multiple_of(4) * 8;
        Some(start..end)
    }

    fn nested(&mut self) -> Option<Nested<'b>> {
        let (id, code_width) = (self.variable(8)?, self.width(4)?);
        self.bit = self.bit.next_multiple_of(32);
        let words = self.fixed(32)?;
        let range = self.take(words * 4)?;
        let block = Self {
            bytes: &self.bytes[..range.end],
            bit: range.start * 8,
            code_width,
            abbreviations: Vec::new(),
        };
        Some(Nested { id, block })
    }

    fn abbreviation(&mut self) -> Option<Abbreviation> {
        let field = |block: &mut Self| {
            if block.fixed(1)? == 1 {
                return block.variable(8).map(Field::Literal);
            }
            match block.fixed(3)? {
                encoding @ (1 | 2) => match (encoding, block.width(5)?) {
                    (_, 0) => Some(Field::Literal(0)),
                    (1, width) => Some(Field::Fixed(width)),
                    (_, width) => (width > 1).then_some(Field::Variable(width)),
                },
                3 => Some(Field::Array),
                4 => Some(Field::Char6),
                5 => Some(Field::Blob),
                _ => None,
            }
        };
        // LLVM's abbreviations have about a dozen fields. The limit stops a tiny record from taking long to decode.
        let count = self.variable(5).filter(|&count| count <= 64)?;
        (0..count).map(|_| field(self)).collect()
    }

    fn plain_record(&mut self) -> Option<Record<'b>> {
        let (code, count) = (self.variable(PLAIN_WIDTH)?, self.variable(PLAIN_WIDTH)?);
        Some(Record {
            code,
            fields: (0..count)
                .map(|_| self.variable(PLAIN_WIDTH))
                .collect::<Option<_>>()?,
            ..Record::default()
        })
    }

    fn abbreviated_record(&mut self, index: u64) -> Option<Record<'b>> {
        let mut layout = self.abbreviations.get(index as usize)?.clone().into_iter();
        let mut record = Record {
            code: self.scalar(layout.next()?)?,
            ..Record::default()
        };
        while let Some(field) = layout.next() {
            match field {
                Field::Array => {
                    let element = layout
                        .next()
                        .filter(|field| !matches!(field, Field::Literal(_)))?;
                    for _ in 0..self.variable(PLAIN_WIDTH)? {
                        record.fields.push(self.scalar(element)?);
                    }
                }
                Field::Blob => {
                    let length = self.variable(PLAIN_WIDTH)?;
                    let range = self.take(length)?;
                    record.blob = &self.bytes[range];
                }
                _ => record.fields.push(self.scalar(field)?),
            }
        }
        Some(record)
    }

    fn scalar(&mut self, field: Field) -> Option<u64> {
        match field {
            Field::Literal(value) => Some(value),
            Field::Fixed(width) => self.fixed(width),
            Field::Variable(width) => self.variable(width),
            Field::Char6 => Some(CHAR6[self.fixed(6)? as usize].into()),
            Field::Array | Field::Blob => None,
        }
    }
}

impl<'b> Nested<'b> {
    pub fn enter(self, shared: &SharedAbbreviations) -> Block<'b> {
        Block {
            abbreviations: shared.0.get(&self.id).cloned().unwrap_or_default(),
            ..self.block
        }
    }

    pub fn is_block_info(&self) -> bool {
        self.id == BLOCK_INFO
    }
}

impl SharedAbbreviations {
    /// In BLOCKINFO, a SETBID record names a block id, and the abbreviations after it apply to that id.
    pub fn read(block_info: Nested) -> Option<Self> {
        let (mut block, mut shared, mut id) = (block_info.block, Self::default(), None);
        loop {
            let entry = block.next()?;
            if let Some(id) = id {
                shared
                    .0
                    .entry(id)
                    .or_default()
                    .append(&mut block.abbreviations);
            }
            match entry {
                Entry::Record(record) if record.code == SET_BLOCK_ID => {
                    id = record.fields.first().copied();
                }
                Entry::End => return Some(shared),
                _ => {}
            }
        }
    }
}
