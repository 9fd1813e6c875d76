//! Which target a code object is for.
//!
//! A target id such as `gfx90a:sramecc+:xnack-` names a processor and the modes that the code depends on. The ELF
//! header holds the same in `e_flags`, and the code object version in `EI_ABIVERSION`.

use std::fmt;

use super::processor::Processor;
use super::rows::TOO_OLD;
use crate::names::without_environment;

const ELFOSABI_AMDGPU_HSA: u8 = 64;
const ELFOSABI_AMDGPU_PAL: u8 = 65;
const ELFOSABI_AMDGPU_MESA3D: u8 = 66;
const MACH_MASK: u32 = 0xff;
const XNACK_SHIFT: u32 = 8;
const SRAMECC_SHIFT: u32 = 10;

/// What code assumes about a mode of the processor, XNACK or SRAM ECC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Setting {
    Unsupported,
    /// The code runs with the mode on or off.
    Any,
    Off,
    On,
}

impl Setting {
    fn from_flags(e_flags: u32, shift: u32) -> Self {
        match (e_flags >> shift) & 0b11 {
            0 => Self::Unsupported,
            1 => Self::Any,
            2 => Self::Off,
            _ => Self::On,
        }
    }

    fn unspecified(supported: bool) -> Self {
        if supported {
            Self::Any
        } else {
            Self::Unsupported
        }
    }

    fn merge(self, other: Self) -> Option<Self> {
        match (self, other) {
            (Self::Any, chosen) | (chosen @ (Self::On | Self::Off), Self::Any) => Some(chosen),
            _ => (self == other).then_some(self),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum CodeObjectVersion {
    V4,
    V5,
    V6,
}

impl CodeObjectVersion {
    fn from_abi_version(abi_version: u8) -> Result<Self, TargetError> {
        // `EI_ABIVERSION` starts counting at code object v2.
        match u32::from(abi_version) + 2 {
            4 => Ok(Self::V4),
            5 => Ok(Self::V5),
            6 => Ok(Self::V6),
            other => Err(TargetError::Version(other)),
        }
    }

    pub(crate) fn number(self) -> u32 {
        match self {
            Self::V4 => 4,
            Self::V5 => 5,
            Self::V6 => 6,
        }
    }

    pub(crate) fn has_dynamic_stack_flag(self) -> bool {
        self >= Self::V5
    }
}

/// Why a header or a target id names nothing that kdlink can work on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum TargetError {
    #[error("built for {}, and kdlink handles only amdhsa code objects", os_abi_name(*.0))]
    NotHsa(u8),
    #[error("code object v{0} is not supported; kdlink handles v4, v5 and v6")]
    Version(u32),
    #[error("built for no particular processor; compile with -mcpu or --offload-arch")]
    NoProcessor,
    #[error("unknown processor (EF_AMDGPU_MACH {0:#04x})")]
    UnknownMach(u32),
    #[error("{0} is too old; kdlink handles gfx8 and later")]
    TooOld(&'static str),
    #[error("unknown processor `{name}`; the nearest known is `{nearest}`")]
    UnknownName { name: String, nearest: &'static str },
    #[error("unknown target feature `{0}`; expected xnack+, xnack-, sramecc+ or sramecc-")]
    UnknownFeature(String),
    #[error("{processor} has no {feature} setting")]
    UnsupportedFeature {
        processor: &'static str,
        feature: String,
    },
    #[error("{0} is given both on and off")]
    ConflictingFeature(String),
}

fn os_abi_name(os_abi: u8) -> String {
    match os_abi {
        ELFOSABI_AMDGPU_PAL => "amdpal".into(),
        ELFOSABI_AMDGPU_MESA3D => "mesa3d".into(),
        other => format!("OS ABI {other}"),
    }
}

/// A processor, the modes that the code assumes of it, and the code object version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Target {
    pub(crate) processor: &'static Processor,
    pub(crate) xnack: Setting,
    pub(crate) sramecc: Setting,
    pub(crate) version: CodeObjectVersion,
}

impl Target {
    /// What a compiler builds for when it is given only the processor.
    pub(crate) fn new(processor: &'static Processor) -> Self {
        Self {
            processor,
            xnack: Setting::unspecified(processor.xnack),
            sramecc: Setting::unspecified(processor.sramecc),
            version: CodeObjectVersion::V6,
        }
    }

    pub(crate) fn from_elf(os_abi: u8, abi_version: u8, e_flags: u32) -> Result<Self, TargetError> {
        if os_abi != ELFOSABI_AMDGPU_HSA {
            return Err(TargetError::NotHsa(os_abi));
        }
        let version = CodeObjectVersion::from_abi_version(abi_version)?;
        let mach = e_flags & MACH_MASK;
        Ok(Self {
            processor: Processor::by_mach(mach).ok_or_else(|| refuse_mach(mach))?,
            xnack: Setting::from_flags(e_flags, XNACK_SHIFT),
            sramecc: Setting::from_flags(e_flags, SRAMECC_SHIFT),
            version,
        })
    }

    /// Reads a target id, alone or after a triple: `gfx90a:xnack+`, `amdgcn-amd-amdhsa--gfx90a`,
    /// `amdgpu9.0a-amd-amdhsa-llvm-gfx90a`. The latter triple names the processor too, so the id may leave it out.
    pub(crate) fn parse(id: &str) -> Result<Self, TargetError> {
        let id = id.trim().to_ascii_lowercase();
        let (triple, id) = match id.split_once("-amdhsa-") {
            Some((triple, rest)) => (triple, without_environment(rest)),
            None => ("", id.as_str()),
        };
        let mut parts = id.split(':');
        let implied = processor_of_architecture(triple).unwrap_or_default();
        let name = parts.next().filter(|name| !name.is_empty());
        let name = name.unwrap_or(&implied);
        let processor = Processor::by_name(name).ok_or_else(|| refuse_name(name))?;
        parts.try_fold(Self::new(processor), Self::with_feature)
    }

    fn with_feature(mut self, text: &str) -> Result<Self, TargetError> {
        let unknown = || TargetError::UnknownFeature(text.into());
        let (feature, wanted) = text
            .strip_suffix('+')
            .map(|name| (name, Setting::On))
            .or_else(|| text.strip_suffix('-').map(|name| (name, Setting::Off)))
            .ok_or_else(unknown)?;
        let setting = match feature {
            "xnack" => &mut self.xnack,
            "sramecc" => &mut self.sramecc,
            _ => return Err(unknown()),
        };
        if *setting == Setting::Unsupported {
            return Err(TargetError::UnsupportedFeature {
                processor: self.processor.name,
                feature: feature.into(),
            });
        }
        *setting = setting
            .merge(wanted)
            .ok_or_else(|| TargetError::ConflictingFeature(feature.into()))?;
        Ok(self)
    }

    /// The target of the two linked together, if lld allows that.
    pub(crate) fn merge(self, other: Self) -> Option<Self> {
        if self.processor != other.processor || self.version != other.version {
            return None;
        }
        Some(Self {
            xnack: self.xnack.merge(other.xnack)?,
            sramecc: self.sramecc.merge(other.sramecc)?,
            ..self
        })
    }

    /// Whether `wanted` names this processor, and no mode that this code cannot run in.
    pub(crate) fn fits(&self, wanted: Self) -> bool {
        let allows = |ours: Setting, wanted: Setting| {
            !matches!(
                (ours, wanted),
                (Setting::On, Setting::Off) | (Setting::Off, Setting::On)
            )
        };
        self.processor == wanted.processor
            && allows(self.xnack, wanted.xnack)
            && allows(self.sramecc, wanted.sramecc)
    }

    /// Whether this code [fits](Self::fits) a target id. Other text matches nothing; [`Target::parse`] says why.
    pub(crate) fn matches(&self, filter: &str) -> bool {
        Self::parse(filter).is_ok_and(|wanted| self.fits(wanted))
    }
}

/// The processor that an architecture stands for: gfx90a for `amdgpu9.0a`, and gfx9-4-generic for
/// `amdgpu9.4`. `amdgcn` stands for none.
fn processor_of_architecture(triple: &str) -> Option<String> {
    let version = triple
        .split('-')
        .find_map(|word| word.strip_prefix("amdgpu"))?;
    Some(match version.split_once('.') {
        Some((major, rest)) if rest.len() == 2 => format!("gfx{major}{rest}"),
        Some((major, minor)) => format!("gfx{major}-{minor}-generic"),
        None if version.is_empty() => return None,
        None => format!("gfx{version}-generic"),
    })
}

fn refuse_mach(mach: u32) -> TargetError {
    match TOO_OLD.iter().find(|&&(_, old)| old == mach) {
        Some(&(name, _)) => TargetError::TooOld(name),
        None if mach == 0 => TargetError::NoProcessor,
        None => TargetError::UnknownMach(mach),
    }
}

fn refuse_name(name: &str) -> TargetError {
    if let Some(&(old, _)) = TOO_OLD.iter().find(|&&(old, _)| old == name) {
        return TargetError::TooOld(old);
    }
    // Among equally near names, prefer the longest common prefix, which suggests the same GPU family.
    let distance = |known: &&str| {
        let shared = known.bytes().zip(name.bytes()).take_while(|(a, b)| a == b);
        (
            strsim::damerau_levenshtein(name, known),
            std::cmp::Reverse(shared.count()),
        )
    };
    let known = Processor::all().iter().map(Processor::name);
    TargetError::UnknownName {
        name: name.into(),
        nearest: known.min_by_key(distance).unwrap_or_default(),
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.processor.name)?;
        for (feature, setting) in [("sramecc", self.sramecc), ("xnack", self.xnack)] {
            match setting {
                Setting::On => write!(f, ":{feature}+")?,
                Setting::Off => write!(f, ":{feature}-")?,
                Setting::Any | Setting::Unsupported => {}
            }
        }
        Ok(())
    }
}
