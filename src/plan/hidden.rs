//! The hidden arguments that a kernel must declare for its callees.
//!
//! The compiler declares the hidden arguments that the kernel's own module uses. For a call out of that module it
//! declares all but two: the printf buffer and the size of dynamic LDS.

use super::Share;
use crate::elf::hidden::HiddenSet;
use crate::program::{Kernel, Origin, Program};
use crate::solve::Usage;
use crate::target::CodeObjectVersion;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct HiddenNeed {
    /// The hidden arguments that some callee is known to read.
    pub evident: HiddenSet,
    /// The arguments that a callee reads or may read, and that the kernel has room to declare.
    pub declarable: HiddenSet,
    /// The arguments that a callee reads or may read, but that the kernel has no room to declare.
    pub undeclarable: HiddenSet,
    /// Whether a callee may read hidden arguments although the kernel declares none at all.
    pub lacks_block: bool,
    /// Whether printf and hostcall both want the one slot that code object v4 has for them.
    pub slot_is_contested: bool,
}

impl HiddenNeed {
    /// The hostcall buffer, if all the code that the kernel reaches was read and makes no hostcall. Without PCIe
    /// atomics, HIP refuses to launch a kernel that declares that buffer. Other unused hidden arguments are harmless.
    pub(super) fn needless(usage: &Usage) -> HiddenSet {
        let reads = usage.open.hidden;
        let may_be_used = usage.unknown.is_some()
            || reads.interrupts_host
            || reads.evident.meets(HiddenSet::HOSTCALL);
        HiddenSet::HOSTCALL.when(!may_be_used)
    }

    pub(super) fn new(program: &Program, kernel: &Kernel, usage: &Usage, share: &Share) -> Self {
        let Some(block) = kernel.hidden else {
            return Self::default();
        };
        let reads = usage.unseen.hidden;
        let reaches_dynamic_lds =
            share.has_dynamic_lds || program[kernel.function].split.has_dynamic_lds;
        // Count the callees that were compiled with the kernel too: an attribute, or a tool that rewrote the note, may
        // have dropped an argument that they read.
        let seen = usage
            .open
            .hidden
            .evident
            .among(HiddenSet::OPTIONAL_POINTERS);
        let mut evident = reads.evident | seen;
        let mut wanted = (HiddenSet::PRINTF.when(program.has_printf_table)
            | HiddenSet::HOSTCALL.when(reads.interrupts_host)
            | HiddenSet::DYNAMIC_LDS_SIZE.when(reaches_dynamic_lds))
        .when(reads.may_read_any);

        let mut slot_is_contested = false;
        if program.target.version == CodeObjectVersion::V4 {
            let slot = HiddenSet::PRINTF | HiddenSet::HOSTCALL;
            let (prints, interrupts) =
                (program.has_printf_table, usage.open.hidden.interrupts_host);
            slot_is_contested = reads.may_read(slot) && prints && interrupts;
            let user = HiddenSet::PRINTF.when(prints && !interrupts)
                | HiddenSet::HOSTCALL.when(interrupts && !prints);
            evident = evident.without(slot) | user.when(evident.meets(slot));
            wanted = user.when(reads.may_read_any);
        } else if program.has_printf_table
            && program
                .unit_of(kernel.function)
                .is_some_and(|unit| unit.origin != Origin::Read)
        {
            // Add the buffer: ThinLTO may inline a printf into a module with no format table, whose kernels lack it.
            wanted = wanted | HiddenSet::PRINTF.when(block.room_for.meets(HiddenSet::PRINTF));
        }
        // Add the dynamic LDS size: under object linking, the compiler omits it even for code that it sees.
        wanted = wanted
            | HiddenSet::DYNAMIC_LDS_SIZE
                .when(reaches_dynamic_lds && block.room_for.meets(HiddenSet::DYNAMIC_LDS_SIZE));
        let wanted = wanted | evident;
        let undeclarable = wanted.without(block.room_for | block.declared);
        Self {
            evident,
            declarable: wanted.without(undeclarable),
            undeclarable,
            lacks_block: block.start.is_none() && reads.may_read_any,
            slot_is_contested,
        }
    }
}
