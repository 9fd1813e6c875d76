//! The descriptor that the assembler would make of an `.amdhsa_kernel` block. The directives and
//! their defaults are those of "AMDHSA Kernel Assembler Directives" in LLVM's AMDGPUUsage.

use rustc_hash::FxHashMap;

use super::error::Result;
use super::listing::DescriptorBlock;
use super::metadata::MetadataEntry;
use super::scope::Scope;
use super::{Assembly, Directive, Span};
use crate::elf::descriptor::{SHARED_VGPR_GRANULE, SYMBOL_SUFFIX};
use crate::elf::hidden::HiddenBlock;
use crate::elf::note::EncodedArguments;
use crate::program::modes::{Modes, Settings};
use crate::program::{
    Availability, ExpectedLaunch, Figure, Function, Granted, Kernel, NoteSite, Program, Source,
};
use crate::target::{Launch, MAX_WORKGROUP_SIZE, Target, Wave};

/// A kernel as its file states it.
pub(crate) struct KernelDirectives {
    pub file: usize,
    /// Each directive that the `.amdhsa_kernel` block has, with its value and the span of its expression.
    pub directives: Vec<(Directive, u32, Span)>,
    /// Where `.end_amdhsa_kernel` starts.
    pub end: usize,
    /// The kernel's entries in `.amdgpu_metadata`, one for each of `Kernel::notes`.
    pub entries: Vec<MetadataEntry>,
}

impl KernelDirectives {
    fn given(&self, wanted: Directive) -> Option<u32> {
        let found = self.directives.iter().find(|(it, ..)| *it == wanted);
        found.map(|&(_, value, _)| value)
    }

    pub fn get(&self, directive: Directive) -> u32 {
        use Directive::*;
        let default = match directive {
            ReserveVcc | ReserveFlatScratch | WgpMode | WorkgroupX | IeeeMode | Dx10Clamp => 1,
            Denormals16And64 => 3,
            _ => 0,
        };
        self.given(directive).unwrap_or(default)
    }

    fn modes(&self, launch: Launch) -> Modes {
        use Directive::*;
        Modes::provided_by(&Settings {
            has_scratch_buffer: self.is_set(ScratchBuffer),
            wgp_mode: launch.wgp_mode,
            splits_workgroups: self.is_set(SplitWorkgroups),
            denormals_32: self.get(Denormals32),
            denormals_16_64: self.get(Denormals16And64),
            ieee_mode: self.is_set(IeeeMode),
            dx10_clamp: self.is_set(Dx10Clamp),
        })
    }

    fn is_set(&self, directive: Directive) -> bool {
        self.get(directive) != 0
    }

    fn launch(&self, target: Target) -> Launch {
        let wave = self
            .given(Directive::Wave32)
            .map(|bit| if bit == 0 { Wave::W64 } else { Wave::W32 })
            .filter(|&wave| target.supports(wave));
        let noted = self.entries.last().map(|it| it.noted).unwrap_or_default();
        let size = noted.workgroup_size.or(noted.max_workgroup_size);
        Launch {
            wave: wave.unwrap_or(target.default_wave()),
            wgp_mode: target.runs_in_wgp_mode(self.is_set(Directive::WgpMode)),
            max_workgroup_size: size.unwrap_or(MAX_WORKGROUP_SIZE),
            fixed_size: noted.workgroup_size.is_some(),
            dynamic_lds: 0,
        }
    }

    fn granted(&self, target: Target, wave: Wave) -> Granted {
        use Directive::*;
        let extra = target.extra_sgprs(self.is_set(ReserveVcc), self.is_set(ReserveFlatScratch));
        let sgpr_blocks = target.sgpr_blocks(self.get(Sgprs).saturating_add(extra));
        let accum_blocks = target.accum_offset_blocks(self.get(AccumOffset));
        let system_sgprs = [WorkgroupX, WorkgroupY, WorkgroupZ, WorkgroupInfo];
        // Clamp counts to 16 bits, far more than their descriptor fields hold, so that sums cannot overflow.
        let small = |directive| self.get(directive).min(u16::MAX.into());
        Granted {
            total_vgprs: target.vgprs_in_blocks(target.vgpr_blocks(small(Vgprs), wave), wave),
            accum_offset: accum_blocks.and_then(|field| target.accum_offset_in_blocks(field)),
            sgprs: sgpr_blocks.and_then(|field| target.sgprs_in_blocks(field)),
            scratch: self.get(Scratch),
            scratch_enabled: self.is_set(Directive::enabling_scratch(target)),
            dynamic_stack: target.version.has_dynamic_stack_flag() && self.is_set(DynamicStack),
            lds: self.get(Lds),
            named_barriers: 0,
            shared_vgprs: small(SharedVgprs) * SHARED_VGPR_GRANULE,
            preloaded_vgprs: if target.packed_work_item_ids() {
                1
            } else {
                1 + self.get(WorkItemIds).min(2)
            },
            preloaded_sgprs: small(UserSgprs) + system_sgprs.map(small).iter().sum::<u32>(),
            preloads_arguments: self.is_set(PreloadedArguments),
        }
    }

    /// Fills in the resource needs that a kernel's symbols omit. Its registers are taken to be the larger of what its
    /// directives ask for and what its operands name. Neither is sure to show them all, so the counts are lower bounds.
    fn describe(&self, function: &mut Function, assembly: &Assembly, granted: &Granted) {
        use Directive::*;
        if function.availability == Availability::Unknown {
            function.availability = Availability::Known;
            function.uses_vcc = self.is_set(ReserveVcc);
            function.uses_flat_scratch = self.is_set(ReserveFlatScratch);
            function.dynamic_alloca = granted.dynamic_stack;
        }
        let total = self.get(Vgprs);
        let vgprs = total.min(granted.accum_offset.unwrap_or(total));
        let scratch = self.directives.iter().find(|(it, ..)| *it == Scratch);
        let source = assembly.files[self.file].source;
        let frame = scratch.and_then(|(_, _, span)| source.own_comment(span));
        let frame = frame.map_or(granted.scratch, |(_, frame)| frame);
        if function.frame.source.is_none() {
            function.frame = Figure::exact(frame, Source::Descriptor);
        }
        // If the code names VGPRs past `accum_offset` and no AGPRs, as hand-written code may, assume no AGPRs.
        let past_split = function.vgprs.value > vgprs && function.agprs.value == 0;
        let agprs = if past_split { 0 } else { total - vgprs };
        for (figure, asked) in [
            (&mut function.vgprs, vgprs),
            (&mut function.agprs, agprs),
            (&mut function.sgprs, self.get(Sgprs)),
        ] {
            if !figure.exact {
                figure.merge(Figure::at_least(asked, Source::Descriptor));
            }
        }
        // If the kernel neither asks for AGPRs nor names any, it has exactly none. Otherwise the
        // rounding of its total would be mistaken for AGPRs that must be kept.
        function.agprs.exact |= total == vgprs && function.agprs.value == 0;
    }
}

pub(super) fn add_all<'a>(
    assembly: &Assembly<'a>,
    scope: &Scope<'a>,
    program: &mut Program<'a>,
) -> Result<Vec<KernelDirectives>> {
    let mut all = Vec::new();
    for (file, listing) in assembly.files.iter().enumerate() {
        let mut entries: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for entry in &listing.metadata {
            let kernel = entry.symbol.strip_suffix(SYMBOL_SUFFIX);
            entries.entry(kernel).or_default().push(entry.clone());
        }
        for descriptor in &listing.descriptors {
            let Some(id) = scope.function(file, descriptor.kernel) else {
                continue;
            };
            let entries = entries.remove(&Some(descriptor.kernel)).unwrap_or_default();
            let stated = state(assembly, file, descriptor, entries, program.target)?;
            let launch = stated.launch(program.target);
            let granted = stated.granted(program.target, launch.wave);
            stated.describe(&mut program[id], assembly, &granted);
            program[id].wave = Some(launch.wave);
            let note = |entry: &MetadataEntry| NoteSite {
                arguments: EncodedArguments::default(),
                offset: 0,
                bytes: &[],
                noted: entry.noted,
            };
            program.kernels.push(Kernel {
                expected: ExpectedLaunch::default(),
                name: descriptor.kernel.into(),
                function: id,
                launch,
                granted: Some(granted),
                modes: stated.modes(launch),
                // The assembler gives a descriptor the visibility of its kernel.
                is_exported: !listing.attributes(descriptor.kernel).hidden,
                // Leave room only for the declared arguments: `flatten` replaces values, and cannot add arguments.
                hidden: stated.entries.last().map(|entry| HiddenBlock {
                    declared: entry.hidden,
                    start: Some(0),
                    room_for: entry.hidden,
                }),
                descriptor_offset: stated.end,
                notes: stated.entries.iter().map(note).collect(),
            });
            all.push(stated);
        }
    }
    Ok(all)
}

fn state(
    assembly: &Assembly,
    file: usize,
    descriptor: &DescriptorBlock,
    entries: Vec<MetadataEntry>,
    target: Target,
) -> Result<KernelDirectives> {
    let (listing, source) = (assembly.files[file], assembly.files[file].source);
    let directives = descriptor.directives.iter().map(|&(directive, index)| {
        let value = assembly.written.values[assembly.symbol(file, index).index()];
        let value = value.ok().and_then(|value| value.try_into().ok());
        let span = source.span(listing.assignments[index].expression);
        (directive, value.unwrap_or(u32::MAX), span)
    });
    let stated = KernelDirectives {
        file,
        directives: directives.collect(),
        end: source.span(descriptor.end).start,
        entries,
    };
    let split = target
        .unified_register_file()
        .then_some(Directive::AccumOffset);
    let mut required = [Directive::Vgprs, Directive::Sgprs]
        .into_iter()
        .chain(split);
    match required.find(|&directive| stated.given(directive).is_none()) {
        Some(missing) => {
            let cause = format!("`{}` needs `{}`", descriptor.kernel, missing.name());
            Err(source.error(descriptor.kernel, cause))
        }
        None => Ok(stated),
    }
}
