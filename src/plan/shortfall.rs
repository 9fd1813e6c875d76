//! Where a descriptor gives a kernel less than it needs.

use super::{Allocation, Need};
use crate::target::Target;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Resource {
    Vgprs,
    Agprs,
    Sgprs,
    Scratch,
    /// The bit without which the hardware sets up no scratch, whatever its size.
    ScratchEnabled,
    DynamicStack,
    Lds,
    NamedBarriers,
    HiddenArguments,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Shortfall {
    pub resource: Resource,
    pub allocated: u64,
    pub required: u64,
}

pub(super) fn find(need: &Need, allocation: &Allocation, target: Target) -> Vec<Shortfall> {
    let granted = &allocation.granted;
    // A hand-written kernel may use registers past the split point, or shared VGPRs, on purpose. So
    // a kernel that calls nothing and exceeds its VGPRs is judged by its total instead.
    let (vgprs, needed_vgprs) = if need.calls || need.vgprs <= allocation.vgprs() {
        (allocation.vgprs(), need.vgprs)
    } else {
        (
            granted.total_vgprs + granted.shared_vgprs,
            target.total_vgprs(need.vgprs, need.agprs),
        )
    };
    // The hardware may round the request up, and only a need beyond that does harm.
    let sgprs = granted
        .sgprs
        .and_then(|sgprs| target.sgprs_granted(target.sgpr_blocks(sgprs)?))
        .unwrap_or(u32::MAX);
    let uses_scratch = need.scratch > 0 || need.open_ended;
    let has_scratch = allocation.scratch() > 0 || allocation.dynamic_stack();
    [
        (Resource::Vgprs, vgprs, needed_vgprs.into()),
        (Resource::Agprs, allocation.agprs(target), need.agprs.into()),
        (Resource::Sgprs, sgprs, need.sgprs.into()),
        (Resource::Scratch, allocation.scratch(), need.scratch),
        (
            Resource::ScratchEnabled,
            granted.scratch_enabled.into(),
            (uses_scratch && has_scratch).into(),
        ),
        (
            Resource::DynamicStack,
            allocation.dynamic_stack().into(),
            need.dynamic_stack.into(),
        ),
        (Resource::Lds, allocation.lds(), need.lds),
        (
            Resource::NamedBarriers,
            granted.named_barriers,
            need.named_barriers,
        ),
        (
            Resource::HiddenArguments,
            allocation.hidden.len(),
            (allocation.hidden | need.hidden.declarable).len().into(),
        ),
    ]
    .into_iter()
    .map(|(resource, allocated, required)| Shortfall {
        resource,
        allocated: allocated.into(),
        required,
    })
    .filter(|shortfall| shortfall.allocated < shortfall.required)
    .collect()
}
