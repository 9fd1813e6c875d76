//! The one pass that decides which function each symbol, descriptor, frame and record is about.
//!
//! An ELF file ties all of these to an address, which usually identifies one function. The exception is an empty
//! kernel, whose body is only `unreachable`: it has no instructions, so the next function starts at the same address.
//! The empty kernel gets a definition without a body, and the code at that address gets another.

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
    /// The preferred name among its symbols. A private or stripped function may have none.
    pub name: Option<&'a str>,
    pub aliases: Vec<&'a str>,
    pub unit: Option<UnitId>,
    pub body: Option<Body>,
    pub is_exported: bool,
    /// Whether the function's only symbol is local with default visibility. A `static`'s is; a hidden global's is not.
    pub looks_static: bool,
    /// The frame size that `.stack_sizes` records for the function.
    pub frame: Option<u32>,
    /// Whether `--icf` may have folded in another function whose frame is larger and is not recorded.
    pub may_hide_a_frame: bool,
    /// The function's kernel descriptors, as indices into `Image::kernels`.
    pub kernels: Range<usize>,
    /// The address of the function's symbols, even if it has no body. Definitions are sorted by this.
    pub position: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct Body {
    pub address: u64,
    /// The size that the function's symbol states, which is usually 0 in hand-written code.
    pub size: u64,
    /// Whether the code is declared as a function. A plain label or overridden weak definition is one only if called.
    pub is_function: bool,
}

/// What the input files state about each address, before it is attributed to a function.
#[derive(Default)]
pub(super) struct FactsByAddress<'a> {
    pub symbols: Vec<(u64, &'a Symbol<'a>)>,
    pub kernels: Vec<KernelSite<'a>>,
    pub frames: FxHashMap<u64, u32>,
    pub records: Vec<Record<'a>>,
    /// Code folded by `--icf` from an object with no recorded frame sizes. `None` if no link map shows what was folded.
    pub folded: Option<Vec<Range<u64>>>,
}

pub(super) fn define<'a>(
    image: &mut Image<'a>,
    claims: FactsByAddress<'a>,
) -> Result<(), ElfError> {
    let FactsByAddress {
        mut symbols,
        mut kernels,
        mut frames,
        mut records,
        folded,
    } = claims;
    symbols.sort_by_key(|&(at, it)| (at, Reverse((it.is_function, it.binding)), &it.name));
    kernels.sort_by_cached_key(|kernel| (kernel.entry, kernel.name));
    // An overridden weak empty kernel loses its symbol but not its `.stack_sizes` entry of 0, which would be taken for
    // the frame of the next function. So a 0 is ignored at any address where a kernel could start.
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
                // Find the unit by the descriptor's address: an empty kernel's own may lie in the next unit's code.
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
            // A function with private linkage has a record but no symbol. So does an overridden weak definition, which
            // counts as a function only if some record calls it.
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
            // Without a link map, folded functions look like one function with an alias, so assume folding.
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

/// The names of the empty kernels (those with no instructions) among `kernels`, which share one address.
///
/// An empty kernel's symbol has size 0, but so does that of a hand-written kernel without `.size`. So a kernel counts
/// as empty only with further evidence that the code at its address belongs to another function: for example, the
/// kernel's note counts no VGPRs and the code starts with a callee's prologue.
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
        // Require 0 VGPRs in every note entry: each weak definition leaves one, and which prevailed may be unknown.
        let counts_no_vgpr = kernel.notes.iter().map(|it| it.noted.total_vgprs).max() == Some(0);
        let is_sized = functions().any(|symbol| symbol.size > 0);
        if is_sized && !kernels.iter().all(|other| has_no_size(&other)) {
            return counts_no_vgpr;
        }
        // The assembler pads the end of a gfx90a object with `s_nop`, so an empty kernel there points at padding.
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
