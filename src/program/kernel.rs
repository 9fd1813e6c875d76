//! A kernel, and what its descriptor and its note entries give it.

use std::borrow::Cow;

use super::modes::Settings;
use super::{FunctionId, Modes};
use crate::elf::descriptor::{self, Descriptor, Field};
use crate::elf::hidden::HiddenBlock;
use crate::elf::note::{EncodedArguments, NoteFigures, Spills};
use crate::target::{Launch, MAX_WORKGROUP_SIZE, Target, Wave};

#[derive(Clone, Debug)]
pub(crate) struct Kernel<'a> {
    pub name: Cow<'a, str>,
    pub function: FunctionId,
    /// The launches that the kernel allows. Its descriptor must suit all of them.
    pub launch: Launch,
    pub expected: ExpectedLaunch,
    /// What the kernel's descriptor allocates. `None` for a kernel that exists only in a manifest.
    pub granted: Option<Granted>,
    pub modes: Modes,
    /// Whether a runtime can find the kernel's descriptor.
    pub is_exported: bool,
    /// The hidden arguments in the kernel's note. `None` if it has no note entry, or its code cannot need any more.
    pub hidden: Option<HiddenBlock>,
    /// Where the descriptor lies in its file.
    pub descriptor_offset: usize,
    /// The kernel's entries in metadata notes. Normally one, but a template instantiated in several objects has more.
    pub notes: Vec<NoteSite<'a>>,
}

/// How the user says that a kernel is launched. This decides its occupancy, and never its descriptor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ExpectedLaunch {
    pub workgroup_size: Option<u32>,
    /// Whether the size was given for this kernel by name, not by a glob or for all kernels.
    pub is_own_size: bool,
    pub dynamic_lds: Option<u32>,
}

impl ExpectedLaunch {
    pub fn or(self, other: Self) -> Self {
        Self {
            workgroup_size: self.workgroup_size.or(other.workgroup_size),
            is_own_size: self
                .workgroup_size
                .map_or(other.is_own_size, |_| self.is_own_size),
            dynamic_lds: self.dynamic_lds.or(other.dynamic_lds),
        }
    }
}

impl<'a> Kernel<'a> {
    /// A kernel that is not compiled yet, and allows any launch.
    pub fn without_descriptor(
        name: Cow<'a, str>,
        function: FunctionId,
        wave: Wave,
        target: Target,
    ) -> Self {
        Self {
            name,
            function,
            launch: Launch {
                wave,
                wgp_mode: target.has_wgp_mode(),
                max_workgroup_size: MAX_WORKGROUP_SIZE,
                fixed_size: false,
                dynamic_lds: 0,
            },
            expected: ExpectedLaunch::default(),
            granted: None,
            modes: Modes::ALL,
            is_exported: true,
            hidden: None,
            descriptor_offset: 0,
            notes: Vec::new(),
        }
    }

    /// The launch that occupancy is worked out for. A size that the kernel does not allow counts as the
    /// nearest that it does.
    pub fn real_launch(&self) -> Launch {
        let size = self
            .expected
            .workgroup_size
            .filter(|_| !self.launch.fixed_size);
        Launch {
            max_workgroup_size: size.unwrap_or(u32::MAX).min(self.launch.max_workgroup_size),
            fixed_size: self.launch.fixed_size || size.is_some(),
            dynamic_lds: self.expected.dynamic_lds.unwrap_or(0),
            ..self.launch
        }
    }

    /// The spill counts in the kernel's last note entry, which is the entry that the runtime keeps.
    pub fn spills(&self) -> Option<Spills> {
        self.notes.last()?.noted.spills
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct NoteSite<'a> {
    /// Where the entry starts in its file.
    pub offset: usize,
    pub bytes: &'a [u8],
    pub noted: NoteFigures,
    pub arguments: EncodedArguments<'a>,
}

/// What a descriptor asks the hardware for, in registers and bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Granted {
    pub total_vgprs: u32,
    /// Where AGPRs start, if they share the VGPRs' file.
    pub accum_offset: Option<u32>,
    /// Numbered and extra SGPRs. `None` where every wave gets them all.
    pub sgprs: Option<u32>,
    pub scratch: u32,
    pub scratch_enabled: bool,
    pub dynamic_stack: bool,
    pub lds: u32,
    pub named_barriers: u32,
    /// VGPRs beyond the total that the two halves of a wave64 share.
    pub shared_vgprs: u32,
    /// The VGPRs that the hardware fills with work-item ids at launch.
    pub preloaded_vgprs: u32,
    /// The user and system SGPRs that the hardware fills at launch, apart from the scratch offset.
    pub preloaded_sgprs: u32,
    /// Whether some preloaded SGPRs hold kernel arguments.
    pub preloads_arguments: bool,
}

impl Granted {
    pub fn decode(descriptor: &Descriptor, target: Target) -> Self {
        let get = |field| descriptor.get(field);
        let wave = wave_of(descriptor, target);
        Self {
            total_vgprs: target.vgprs_in_blocks(get(Field::VGPR_BLOCKS), wave),
            accum_offset: target.accum_offset_in_blocks(get(Field::ACCUM_OFFSET)),
            sgprs: target.sgprs_in_blocks(get(Field::SGPR_BLOCKS)),
            scratch: get(Field::PRIVATE_SEGMENT_SIZE),
            scratch_enabled: descriptor.is_set(Field::ENABLE_PRIVATE_SEGMENT),
            dynamic_stack: target.version.has_dynamic_stack_flag()
                && descriptor.is_set(Field::USES_DYNAMIC_STACK),
            lds: get(Field::GROUP_SEGMENT_SIZE),
            named_barriers: match target.max_named_barriers() {
                0 => 0,
                _ => target.named_barriers_in_blocks(get(Field::NAMED_BARRIER_BLOCKS)),
            },
            shared_vgprs: if target.has_shared_vgprs() && wave == Wave::W64 {
                get(Field::SHARED_VGPR_BLOCKS) * descriptor::SHARED_VGPR_GRANULE
            } else {
                0
            },
            preloaded_vgprs: if target.packed_work_item_ids() {
                1
            } else {
                1 + get(Field::ENABLE_WORK_ITEM_IDS).min(2)
            },
            preloaded_sgprs: get(Field::user_sgpr_count(target.user_sgpr_count_bits()))
                + get(Field::ENABLE_WORKGROUP_SGPRS).count_ones(),
            preloads_arguments: descriptor.is_set(Field::KERNARG_PRELOAD_LENGTH),
        }
    }
}

fn wave_of(descriptor: &Descriptor, target: Target) -> Wave {
    let stated = if descriptor.is_set(Field::WAVE32) {
        Wave::W32
    } else {
        Wave::W64
    };
    if target.supports(stated) {
        stated
    } else {
        target.default_wave()
    }
}

/// How a kernel may be launched. Of several note entries, the runtime keeps the last.
pub(crate) fn launch_of(descriptor: &Descriptor, notes: &[NoteSite], target: Target) -> Launch {
    let noted = notes.last().map(|site| site.noted).unwrap_or_default();
    let size = noted.workgroup_size.or(noted.max_workgroup_size);
    Launch {
        wave: wave_of(descriptor, target),
        wgp_mode: target.runs_in_wgp_mode(descriptor.is_set(Field::WGP_MODE)),
        max_workgroup_size: size.unwrap_or(MAX_WORKGROUP_SIZE),
        fixed_size: noted.workgroup_size.is_some(),
        dynamic_lds: 0,
    }
}

pub(crate) fn modes_of(descriptor: &Descriptor, target: Target) -> Modes {
    Modes::provided_by(&Settings {
        has_scratch_buffer: descriptor.is_set(Field::ENABLE_PRIVATE_SEGMENT_BUFFER),
        wgp_mode: target.runs_in_wgp_mode(descriptor.is_set(Field::WGP_MODE)),
        splits_workgroups: target.unified_register_file()
            && descriptor.is_set(Field::SPLIT_WORKGROUPS),
        denormals_32: descriptor.get(Field::DENORMALS_32),
        denormals_16_64: descriptor.get(Field::DENORMALS_16_64),
        ieee_mode: descriptor.is_set(Field::IEEE_MODE),
        dx10_clamp: descriptor.is_set(Field::DX10_CLAMP),
    })
}
