//! Where functions start, and how much code belongs to each.
//!
//! A symbol's size is only a claim: hand-written code leaves it 0, and in damaged files the symbols overlap. So the
//! code is cut at every known start into extents that never overlap, which keeps the work linear. A function that turns
//! out to leave its extent is read again afterwards.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::OnceLock;

use super::registers::{sgprs_written, sgprs_written_by_compiled};
use crate::elf::descriptor::Field;
use crate::image::{
    DefinitionId, Image, KernelSite, covers, may_name_a_function, merge_overlapping,
};
use crate::isa::{Decoder, Flow, Isa, Op, Scan};
use crate::target::Wave;

/// How far into a kernel with preloaded arguments the hardware may start it.
const PRELOAD_ENTRY: u64 = 256;
/// How many bytes of an unsized callee are searched for SGPR writes. A longer callee is assumed to clobber every
/// caller-saved SGPR.
const LONGEST_UNSIZED_LEAF: u64 = 16 << 10;

pub(super) struct CodeLayout<'i> {
    pub image: &'i Image<'i>,
    pub isa: Isa,
    starts: BTreeMap<u64, Start<'i>>,
    /// The sorted ranges of the sized functions, each up to its last non-zero byte. Overlapping ones are merged.
    before_padding: OnceLock<Vec<Range<u64>>>,
}

#[derive(Default)]
struct Start<'i> {
    definition: Option<DefinitionId>,
    size: u64,
    kernel: Option<&'i KernelSite<'i>>,
    /// Where the next kernel or sized function starts.
    horizon: u64,
    clobbers: OnceLock<u32>,
    /// The first scan of a callee, with the wave size and limit that it was for.
    scan: OnceLock<((Wave, u64), Scan)>,
}

#[derive(Clone, Copy)]
pub(super) struct Extent<'i> {
    pub definition: Option<DefinitionId>,
    pub start: u64,
    /// Where the extent ends: at the next function, or the end of the symbol's size or section, whichever is first.
    pub limit: u64,
    /// The function's end according to its symbol's size. `None` if it has no size.
    pub declared_end: Option<u64>,
    pub kernel: Option<&'i KernelSite<'i>>,
    territory_end: u64,
    has_preload_entry: bool,
}

impl Extent<'_> {
    /// The addresses to which a jump stays within this function. Other symbols may lie among them.
    pub fn territory(&self) -> Range<u64> {
        self.start..self.territory_end
    }

    /// Whether the function's symbol has a size, and no other function starts inside that range.
    pub fn is_whole(&self) -> bool {
        self.declared_end == Some(self.limit)
    }

    pub fn entries(&self) -> impl Iterator<Item = u64> + use<> {
        let second = self
            .start
            .checked_add(PRELOAD_ENTRY)
            .filter(|_| self.has_preload_entry);
        std::iter::once(self.start).chain(second)
    }
}

impl<'i> CodeLayout<'i> {
    /// Lays out the functions whose start addresses are given by symbols and kernel descriptors.
    pub fn new(image: &'i Image<'i>, isa: Isa) -> Self {
        let starts = image.definitions().filter_map(|(id, definition)| {
            let body = definition.body.filter(|body| body.is_function)?;
            let start = Start {
                definition: Some(id),
                size: body.size,
                // If kernels share this code, pick the one with most scratch, so an empty frame is not taken as exact.
                kernel: (image.kernels_of(id).iter()).max_by_key(|kernel| kernel.granted.scratch),
                ..Start::default()
            };
            Some((body.address, start))
        });
        let mut starts = BTreeMap::from_iter(starts);
        let mut horizon = u64::MAX;
        for (&address, start) in starts.iter_mut().rev() {
            start.horizon = horizon;
            if start.kernel.is_some() || start.size > 0 {
                horizon = address;
            }
        }
        Self {
            image,
            isa,
            starts,
            before_padding: OnceLock::new(),
        }
    }

    pub fn decoder(&self, wave: Wave) -> Decoder {
        Decoder::new(self.isa, wave == Wave::W64)
    }

    pub fn addresses(&self) -> Vec<u64> {
        self.starts.keys().copied().collect()
    }

    /// Whether the image may have functions other than kernels. An import may be one, and in a stripped file one may
    /// lie in any gap between kernels that holds more than padding.
    pub fn may_have_callees(&self) -> bool {
        let decoder = self.decoder(self.image.target.default_wave());
        let is_code = |gap| decoder.scan(self.code(gap)).code_size > 0;
        let mut segments = self.image.code.iter();
        let first_start = |from| {
            self.starts
                .range(from..)
                .next()
                .map_or(u64::MAX, |(&at, _)| at)
        };
        let mut imports = self.image.imports.iter();
        imports.any(|import| may_name_a_function(import.name))
            || segments.any(|segment| is_code(segment.address..first_start(segment.address)))
            || self.starts.iter().any(|(&address, start)| {
                let end = address.saturating_add(start.size);
                start.kernel.is_none() || start.size == 0 || is_code(end..start.horizon)
            })
    }

    pub fn is_start(&self, address: u64) -> bool {
        self.starts.contains_key(&address)
    }

    /// Starts a function at `address`, if there is code there and none starts yet.
    pub fn add(&mut self, address: u64) -> bool {
        if self.is_start(address) || !self.is_instruction(address) {
            return false;
        }
        self.starts.entry(address).or_default().definition = self.image.definition_at(address);
        true
    }

    /// Whether an instruction could start at `address`.
    pub fn is_instruction(&self, address: u64) -> bool {
        address.is_multiple_of(4) && self.image.code_at(address).is_some()
    }

    /// The extent of the last function that starts at or before `address`.
    pub fn extent_around(&self, address: u64) -> Option<Extent<'i>> {
        let (&start, _) = self.starts.range(..=address).next_back()?;
        self.extent_at(start)
    }

    pub fn extent_at(&self, start: u64) -> Option<Extent<'i>> {
        let mut from_here = self.starts.range(start..);
        let (_, own) = from_here.next().filter(|&(&first, _)| first == start)?;
        let section_end = start.saturating_add(self.code(start..u64::MAX).len() as u64);
        let next = from_here.next();
        let declared_end = (own.size > 0).then(|| start.saturating_add(own.size).min(section_end));
        let end = declared_end.unwrap_or(section_end);
        let limit = next.map_or(end, |(&next, _)| next.min(end));
        Some(Extent {
            definition: own.definition,
            start,
            limit,
            declared_end,
            kernel: own.kernel,
            has_preload_entry: self.image.target.has_preload_prologue()
                && own
                    .kernel
                    .is_some_and(|kernel| kernel.descriptor.is_set(Field::KERNARG_PRELOAD_LENGTH)),
            territory_end: match (declared_end, own.kernel) {
                (Some(end), _) => end,
                (None, Some(_)) => own.horizon.min(section_end),
                (None, None) => limit,
            },
        })
    }

    /// Whether `address` lies past the start of a function whose size covers it.
    pub fn is_inside_sized(&self, address: u64) -> bool {
        self.extent_around(address).is_some_and(|extent| {
            extent.start < address && extent.declared_end.is_some_and(|end| address < end)
        })
    }

    /// Whether a sized function has non-zero bytes after `address`. Unsized ones are ignored: any zero may end one.
    pub fn has_code_after(&self, address: u64) -> bool {
        let before_padding = self.before_padding.get_or_init(|| {
            let sized = |(&start, own): (&u64, &Start)| {
                start..start + self.code(start..start.saturating_add(own.size)).len() as u64
            };
            let mut ranges: Vec<_> = self.starts.iter().map(sized).collect();
            merge_overlapping(&mut ranges);
            let without_padding = |range: Range<u64>| {
                let last = self
                    .code(range.clone())
                    .iter()
                    .rposition(|&byte| byte != 0)?;
                Some(range.start..range.start + last as u64)
            };
            ranges.into_iter().filter_map(without_padding).collect()
        });
        covers(before_padding, address)
    }

    /// As much of `range` as lies in the section where it starts.
    pub fn code(&self, range: Range<u64>) -> &'i [u8] {
        let rest = self.image.code_at(range.start).unwrap_or_default();
        let length = usize::try_from(range.end.saturating_sub(range.start));
        &rest[..length.map_or(rest.len(), |length| length.min(rest.len()))]
    }

    pub fn has_prologue(&self, decoder: Decoder, address: u64) -> bool {
        decoder.opens_like_a_callee(self.code(address..u64::MAX))
    }

    /// Whether `address` holds padding, a kernel or a compiled callee. The function before it is
    /// not expected to fall through into any of these.
    pub fn is_boundary(&self, decoder: Decoder, address: u64) -> bool {
        let first = decoder.decode(self.code(address..u64::MAX));
        let pads = first.is_ok_and(|first| first.op() == Op::Nop || first.flow() == Flow::CodeEnd);
        match self.starts.get(&address) {
            Some(start) => start.kernel.is_some() || self.has_prologue(decoder, address),
            None => pads || self.has_prologue(decoder, address),
        }
    }

    /// Scans all of `extent`. The result is cached, since both a callee and its callers need the callee's scan.
    pub fn scan(&self, wave: Wave, extent: Extent) -> Scan {
        let scan = || {
            self.decoder(wave)
                .scan(self.code(extent.start..extent.limit))
        };
        let wanted = (wave, extent.limit);
        let start = self.starts.get(&extent.start);
        match start.map(|start| *start.scan.get_or_init(|| (wanted, scan()))) {
            Some((made_for, known)) if made_for == wanted => known,
            _ => scan(),
        }
    }

    /// Which of `s0` to `s31` a call to `callee` may write, one bit each.
    /// `None` if no function is known to start there.
    pub fn clobbers(&self, wave: Wave, callee: u64) -> Option<u32> {
        let written = self.starts.get(&callee)?.clobbers.get_or_init(|| {
            let decoder = self.decoder(wave);
            match self
                .extent_at(callee)
                .filter(|extent| extent.declared_end.is_some())
            {
                Some(extent) if self.has_prologue(decoder, callee) => {
                    sgprs_written_by_compiled(self.scan(wave, extent))
                }
                Some(extent) => sgprs_written(decoder, self.code(callee..extent.limit)),
                None => sgprs_written(
                    decoder,
                    self.code(callee..callee.saturating_add(LONGEST_UNSIZED_LEAF)),
                ),
            }
        });
        Some(*written)
    }
}
