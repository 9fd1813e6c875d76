//! Where a descriptor gives a kernel less than it needs.

use super::{Allocation, Need};
use crate::program::{Excess, Resource};
use crate::target::Target;

pub(super) fn find(need: &Need, allocation: &Allocation, target: Target) -> Vec<Excess> {
    let granted = &allocation.granted;
    // A kernel that calls nothing and exceeds its VGPRs is judged by its total of vector registers instead, because
    // hand-written code may deliberately use shared VGPRs, or VGPRs past `accum_offset`.
    let (vgprs, needed_vgprs) = if need.calls || need.vgprs <= allocation.vgprs() {
        (allocation.vgprs(), need.vgprs)
    } else {
        (
            granted.total_vgprs + granted.shared_vgprs,
            target.total_vgprs(need.vgprs, need.agprs),
        )
    };
    // Compare with the SGPRs that the hardware really grants, which may be more than the descriptor requests.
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
    .map(|(resource, allocated, required): (_, u32, u64)| {
        Excess::new(resource, required, allocated)
    })
    .filter(|excess| excess.available < excess.needed)
    .collect()
}
