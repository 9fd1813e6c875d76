//! Tells the user of machine code that could not be read, or not all of it.

use super::merger::Merger;
use crate::code::Obstacle;
use crate::names;
use crate::program::{Availability, Topic};

impl Merger<'_, '_> {
    pub(super) fn remark_on_missing_decoder(&mut self) {
        if self.code.iter().all(|code| code.decoded) {
            return;
        }
        // Mark the kernels as known if there is nothing to call: their descriptors then cover all their needs.
        let functions = &mut self.program.functions;
        let is_from_gcc = self.image.is_from_gcc;
        if functions.iter().all(|it| it.is_kernel) && self.image.imports.is_empty() || is_from_gcc {
            functions
                .iter_mut()
                .for_each(|kernel| kernel.availability = Availability::Known);
        }
        if is_from_gcc {
            let message = "GCC compiled this code, by a calling convention of its own, so its kernels are left as they are";
            return self
                .program
                .remark(Topic::OtherConvention, message.to_owned());
        }
        let processor = self.image.target.processor.name();
        let message = format!(
            "skipped the machine code: there is no decoder for {processor}\n\
             help: only functions compiled with -mllvm -amdgpu-enable-object-linking are known"
        );
        self.program.remark(Topic::Undecoded, message);
    }

    pub(super) fn remark_on_obstacles(&mut self) {
        for (index, code) in self.code.iter().enumerate() {
            let cause = match code.obstacle {
                None => continue,
                Some(Obstacle::UnknownEncoding(address)) => {
                    format!(
                        "has an unknown instruction at offset {:#x}",
                        address.wrapping_sub(code.address)
                    )
                }
                Some(Obstacle::Unsettled) => {
                    "is too intricate for its jumps to be followed".to_owned()
                }
                Some(Obstacle::VgprBankConflict) => {
                    "reaches an instruction under two settings of `s_set_vgpr_msb`".to_owned()
                }
            };
            let name = names::readable(&self.program.functions[index].name);
            let message = format!("`{name}` {cause}, so what its code shows is a lower bound");
            self.program.remark(Topic::Undecoded, message);
        }
    }
}
