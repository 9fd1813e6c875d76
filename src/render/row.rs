//! A kernel's register counts, sizes and occupancy as the cells of a table.

use anstyle::Style;

use super::table::Align::{self, Left, Right};
use super::table::Cell;
use super::text::{ERROR, bound};
use crate::report::Kernel;

pub(super) const COLUMNS: [(&str, Align); 8] = [
    ("VGPRs", Right),
    ("AGPRs", Right),
    ("SGPRs", Right),
    ("scratch", Right),
    ("LDS", Right),
    ("spills", Right),
    ("waves", Right),
    ("limited by", Left),
];
pub(super) const NAME_TITLE: &str = "kernel (required/allocated)";

pub(super) fn figures(kernel: &Kernel) -> [Cell; 8] {
    let (required, allocated, exact) = (kernel.required, kernel.allocated, kernel.exact);
    let pair = |required: u64, exact, allocated: u64| Cell {
        text: format!("{}/{allocated}", bound(required, exact)),
        style: if required > allocated {
            ERROR
        } else {
            Style::new()
        },
    };
    let dynamic = |flag| if flag { "+dyn" } else { "" };
    let scratch = Cell {
        text: format!(
            "{}{}/{}{}",
            bound(required.scratch, exact.scratch),
            dynamic(required.dynamic_stack),
            allocated.scratch,
            dynamic(allocated.dynamic_stack)
        ),
        ..pair(required.scratch, exact.scratch, allocated.scratch)
    };
    let mut lds = pair(required.lds, true, allocated.lds);
    lds.text += &match kernel.dynamic_lds {
        Some(bytes) => format!("+{bytes}"),
        None => dynamic(kernel.uses_dynamic_lds).to_owned(),
    };
    let mut spills = match kernel.spills {
        None => "?".to_owned(),
        Some(spills) if spills.total() == 0 => "0".to_owned(),
        Some(spills) => format!("{}v+{}s", spills.vgprs, spills.sgprs),
    };
    if let Some(below) = &kernel.callee_spills {
        spills += &format!(", callee {}v+{}s", below.vgprs, below.sgprs);
    }
    [
        pair(required.vgprs.into(), exact.vgprs, allocated.vgprs.into()),
        pair(required.agprs.into(), exact.agprs, allocated.agprs.into()),
        pair(required.sgprs.into(), exact.sgprs, allocated.sgprs.into()),
        scratch,
        lds,
        spills.into(),
        kernel.occupancy.into(),
        kernel.limited_by.name().to_owned().into(),
    ]
}
