//! Resource symbols: `f.num_vgpr` is how many VGPRs `f` needs, with all that it calls.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Quantity {
    Vgprs,
    Agprs,
    Sgprs,
    NamedBarriers,
    Stack,
    UsesVcc,
    UsesFlatScratch,
    DynamicAlloca,
    Recursion,
    IndirectCall,
}

impl Quantity {
    pub const ALL: [Self; 10] = [
        Self::Vgprs,
        Self::Agprs,
        Self::Sgprs,
        Self::NamedBarriers,
        Self::Stack,
        Self::UsesVcc,
        Self::UsesFlatScratch,
        Self::DynamicAlloca,
        Self::Recursion,
        Self::IndirectCall,
    ];

    pub fn suffix(self) -> &'static str {
        match self {
            Self::Vgprs => "num_vgpr",
            Self::Agprs => "num_agpr",
            Self::Sgprs => "numbered_sgpr",
            Self::NamedBarriers => "num_named_barrier",
            Self::Stack => "private_seg_size",
            Self::UsesVcc => "uses_vcc",
            Self::UsesFlatScratch => "uses_flat_scratch",
            Self::DynamicAlloca => "has_dyn_sized_stack",
            Self::Recursion => "has_recursion",
            Self::IndirectCall => "has_indirect_call",
        }
    }

    /// The symbol for the most that any function but a kernel needs. Only counts have one.
    pub fn module_maximum(self) -> Option<&'static str> {
        match self {
            Self::Vgprs => Some("amdgpu.max_num_vgpr"),
            Self::Agprs => Some("amdgpu.max_num_agpr"),
            Self::Sgprs => Some("amdgpu.max_num_sgpr"),
            Self::NamedBarriers => Some("amdgpu.max_num_named_barrier"),
            _ => None,
        }
    }

    pub fn is_flag(self) -> bool {
        self != Self::Stack && self.module_maximum().is_none()
    }

    /// What a symbol counts, and for which function. A module maximum has no function.
    pub fn of_symbol(symbol: &str) -> Option<(Self, Option<&str>)> {
        let (function, suffix) = symbol.rsplit_once('.')?;
        Self::ALL.into_iter().find_map(|quantity| {
            if quantity.suffix() == suffix {
                Some((quantity, Some(function)))
            } else {
                (quantity.module_maximum() == Some(symbol)).then_some((quantity, None))
            }
        })
    }
}
