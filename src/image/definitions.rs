//! The one pass that decides which function each symbol, descriptor, frame and record is about.
//!
//! An ELF file ties all of those to an address, and mostly an address is one function. The exception is a kernel
//! that is only `unreachable`: it has no instruction, so whatever follows starts where it does. Such a kernel
//! gets a definition without a body, and the code at that address gets another.

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{DefinitionId, Image, KernelSite, Record, covers};
use crate::elf::{Binding, ElfError, Symbol};
use crate::isa::Decoder;
use crate::program::UnitId;
use crate::target::Wave;

/// The hardware starts a kernel only at a multiple of this.
const KERNEL_ALIGNMENT: u64 = 256;
const S_NOP: [u8; 4] = 0xbf80_0000_u32.to_le_bytes();

/// One function, with all its names.
#[derive(Default)]
pub(crate) struct Definition<'a> {
    /// Its best name. A private or stripped function has none.
    pub name: Option<&'a str>,
    pub aliases: Vec<&'a str>,
    pub unit: Option<UnitId>,
    pub body: Option<Body>,
    pub is_exported: bool,
    /// Whether its only symbol is local with default visibility, as a `static` is and a hidden global is not.
    pub looks_static: bool,
    /// Its entry in `.stack_sizes`.
    pub frame: Option<u32>,
    /// Whether `--icf` may have folded another function into it, whose larger frame is not on record.
    pub may_hide_a_frame: bool,
    /// Its descriptors, in `Image::kernels`.
    pub kernels: Range<usize>,
    /// Where its symbols point, by which definitions are ordered.
    pub position: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct Body {
    pub address: u64,
    /// Usually 0 in hand-written code.
    pub size: u64,
    /// Otherwise only a label or a record of a discarded copy is there. That starts a function if something calls it.
    pub is_function: bool,
}

/// What the files say of each address, before any of it belongs to a function.
#[derive(Default)]
pub(super) struct Claims<'a> {
    pub symbols: Vec<(u64, &'a Symbol<'a>)>,
    pub kernels: Vec<KernelSite<'a>>,
    pub frames: FxHashMap<u64, u32>,
    pub records: Vec<Record<'a>>,
    /// The folded code of which some frame is not on record. `None` where no link map tells what was folded.
    pub folded: Option<Vec<Range<u64>>>,
}

/// Fills in the image's definitions, kernels and records.
pub(super) fn define<'a>(image: &mut Image<'a>, claims: Claims<'a>) -> Result<(), ElfError> {
    let Claims {
        mut symbols,
        mut kernels,
        mut frames,
        mut records,
        folded,
    } = claims;
    symbols.sort_by_key(|&(at, it)| (at, Reverse((it.is_function, it.binding)), &it.name));
    kernels.sort_by_cached_key(|kernel| (kernel.entry, kernel.name));
    // A weak kernel with no instruction leaves its frame of 0 behind even where it lost, and has no symbol.
    frames.retain(|address, frame| *frame > 0 || address % KERNEL_ALIGNMENT != 0);
    let mut called = Vec::from_iter(records.iter().flat_map(|record| &record.calls).copied());
    called.sort_unstable();
    let mut described: Vec<_> = (records.iter_mut())
        .filter_map(|record| Some((record.body?, record)))
        .collect();
    described.sort_by_key(|&(address, _)| address);

    let mut addresses = Vec::from_iter(symbols.iter().map(|&(address, _)| address));
    addresses.extend(kernels.iter().map(|kernel| kernel.entry));
    addresses.extend(described.iter().map(|&(address, _)| address));
    addresses.extend(frames.keys());
    addresses.sort_unstable();
    addresses.dedup();

    let (mut symbols, mut described) = (&mut symbols[..], &mut described[..]);
    let mut kernels_left = &mut kernels[..];
    let (mut next_kernel, mut names) = (0, Vec::new());
    for address in addresses {
        names.clear();
        names.extend(
            take(&mut symbols, |it| it.0 == address)
                .iter()
                .map(|it| it.1),
        );
        let here = take(&mut kernels_left, |kernel| kernel.entry == address);
        let empty = empty_kernels(image, &names, here);
        here.sort_by_key(|kernel| !empty.contains(&kernel.name));
        for kernel in &here[..empty.len()] {
            image.definitions.push(Definition {
                name: Some(kernel.name),
                // Its address may lie in the next unit's code.
                unit: image.unit_of_data(kernel.descriptor_address),
                is_exported: kernel.is_exported,
                kernels: next_kernel..next_kernel + 1,
                position: address,
                ..Definition::default()
            });
            next_kernel += 1;
        }
        names.retain(|symbol| !empty.contains(&&*symbol.name));
        let with_code = &here[empty.len()..];
        if image.code_at(address).is_none() {
            match with_code.first() {
                Some(kernel) => return Err(kernel.damaged("points outside the code")),
                None => take(&mut described, |it| it.0 == address),
            };
            continue;
        }

        let functions = names.iter().filter(|symbol| symbol.is_function);
        let size = functions.clone().map(|it| it.size).max().unwrap_or(0);
        let mut is_function = functions.clone().next().is_some();
        let mut private_name = None;
        for (_, record) in take(&mut described, |it| it.0 == address) {
            if record.is_blank() && (size > 0 || !empty.is_empty()) {
                continue;
            }
            record.definition = Some(DefinitionId(image.definitions.len()));
            // A function of private linkage has only its record. A weak copy that lost has one too.
            let is_live = record.winner == record.body || called.binary_search(&address).is_ok();
            if is_live && !std::mem::replace(&mut is_function, true) {
                private_name = Some(record.name).filter(|name| !name.is_empty());
            }
        }
        let mut spellings = private_name
            .into_iter()
            .chain(names.iter().map(|it| &*it.name));
        image.definitions.push(Definition {
            name: spellings.next(),
            aliases: spellings.collect(),
            unit: image.unit_at(address),
            body: Some(Body {
                address,
                size,
                is_function: is_function || !with_code.is_empty(),
            }),
            is_exported: names.iter().any(|symbol| symbol.is_exported()),
            looks_static: matches!(names[..], [only] if looks_static(only)),
            frame: frames.get(&address).copied(),
            // Folded functions look the same as one function with an alias.
            may_hide_a_frame: (folded.as_ref())
                .map_or(functions.count() > 1, |folded| covers(folded, address)),
            kernels: next_kernel..next_kernel + with_code.len(),
            position: address,
        });
        next_kernel += with_code.len();
    }
    (image.kernels, image.records) = (kernels, records);
    Ok(())
}

/// Splits off the leading items that are `wanted`.
fn take<'s, T>(rest: &mut &'s mut [T], wanted: impl Fn(&T) -> bool) -> &'s mut [T] {
    let count = rest.iter().take_while(|item| wanted(item)).count();
    rest.split_off_mut(..count).unwrap_or_default()
}

fn looks_static(symbol: &Symbol) -> bool {
    symbol.is_function
        && symbol.binding == Binding::Local
        && !symbol.is_hidden
        && !symbol.is_protected
}

/// The names of those kernels at one address that have no instruction. Their symbols have size 0, but so may that of
/// a hand-written kernel, even beside a second name for its code. So the code there must evidently be another's.
fn empty_kernels<'a>(
    image: &Image,
    symbols: &[&Symbol],
    kernels: &[KernelSite<'a>],
) -> Vec<&'a str> {
    let functions = || symbols.iter().filter(|symbol| symbol.is_function);
    let has_no_size =
        |kernel: &&KernelSite| functions().any(|it| it.size == 0 && it.name == kernel.name);
    let is_empty = |kernel: &&KernelSite| {
        let Some(code) = image.code_at(kernel.entry) else {
            return true;
        };
        // Which note is that of the copy that won is not always known, so all must agree.
        let counts_no_vgpr = kernel.notes.iter().map(|it| it.noted.total_vgprs).max() == Some(0);
        let is_sized = functions().any(|symbol| symbol.size > 0);
        if is_sized && !kernels.iter().all(|other| has_no_size(&other)) {
            return counts_no_vgpr;
        }
        // At the end of an object for gfx90a, the assembler's padding comes before the next function.
        let padding = code.get(..KERNEL_ALIGNMENT as usize);
        if counts_no_vgpr && padding.is_some_and(|it| it.chunks(4).all(|word| word == S_NOP)) {
            return true;
        }
        let is_wave64 = image.target.default_wave() == Wave::W64;
        let isa = image.target.processor.isa();
        (is_sized || counts_no_vgpr)
            && isa.is_some_and(|isa| Decoder::new(isa, is_wave64).opens_like_a_callee(code))
    };
    let empty = kernels.iter().filter(has_no_size).filter(is_empty);
    empty.map(|kernel| kernel.name).collect()
}
