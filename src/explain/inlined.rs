//! Which addresses lie in inlined code, by DWARF.
//!
//! A frame lookup builds the function's whole tree of inlined calls, which for a template kernel dominates the time of
//! a report. Most functions start with code that is not inlined, and one streaming pass finds out which do.

use std::collections::BTreeSet;

use addr2line::gimli::{self, DebuggingInformationEntry, Dwarf, Reader, UnitRef};

/// The `addresses` that lie in inlined code. If the DWARF is damaged, all are returned, since any may be inlined.
pub(super) fn among<R: Reader>(dwarf: &Dwarf<R>, mut addresses: BTreeSet<u64>) -> BTreeSet<u64> {
    let mut inlined = BTreeSet::new();
    let moved = dwarf.units().try_for_each(|header| {
        let unit = dwarf.unit(header?)?;
        move_inlined(unit.unit_ref(dwarf), &mut addresses, &mut inlined)
    });
    if moved.is_err() {
        inlined.extend(addresses);
    }
    inlined
}

fn move_inlined<R: Reader>(
    unit: UnitRef<R>,
    from: &mut BTreeSet<u64>,
    to: &mut BTreeSet<u64>,
) -> gimli::Result<()> {
    let code = unit.unit_ranges()?.collect::<gimli::Result<Vec<_>>>()?;
    let holds_one = |range: &gimli::Range| {
        let next = from.range(range.begin..).next();
        next.is_some_and(|&address| address < range.end)
    };
    if !code.is_empty() && !code.iter().any(holds_one) {
        return Ok(());
    }
    let mut entries = unit.entries_raw(None)?;
    let mut call = DebuggingInformationEntry::null();
    // The depth of the enclosing inlined call. Deeper entries are skipped, since its address ranges include theirs.
    let mut outer_depth = isize::MAX;
    while !entries.is_empty() {
        let depth = entries.next_depth();
        if depth <= outer_depth {
            outer_depth = isize::MAX;
        }
        let Some(kind) = entries.read_abbreviation()? else {
            continue;
        };
        if kind.tag() != gimli::DW_TAG_inlined_subroutine || depth > outer_depth {
            entries.skip_attributes(kind.attributes())?;
            continue;
        }
        outer_depth = depth;
        entries.read_attributes(kind.attributes(), &mut call.attrs)?;
        for range in unit.die_ranges(&call)? {
            let gimli::Range { begin, end } = range?;
            to.extend(from.extract_if(begin..end.max(begin), |_| true));
        }
    }
    Ok(())
}
