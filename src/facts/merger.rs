//! A program while it is built, and the lookup of its functions by address.

use rustc_hash::FxHashMap;

use crate::code::CodeFunction;
use crate::image::Image;
use crate::program::{Availability, Function, FunctionId, Program, TypeId};

/// A [`Program`] while it is built. Each sibling module adds one kind of information, such as calls or LDS variables.
pub(super) struct Merger<'i, 'a> {
    pub image: &'i Image<'a>,
    /// The program so far. Its first functions are those of `code`, in the same order.
    pub program: Program<'a>,
    pub code: Vec<CodeFunction>,
    /// For each function of `code`, in the same order, the counts of its `.amdgpu.info` records.
    pub tallies: Vec<RecordTally>,
    /// The function that each of the image's definitions became, if it starts one.
    pub defined: Vec<Option<FunctionId>>,
    pub imports: FxHashMap<u64, FunctionId>,
    pub types: FxHashMap<&'i str, TypeId>,
}

/// Counts of one function's `.amdgpu.info` records. A function has several if `--icf` folded others into it.
#[derive(Clone, Copy, Default)]
pub(super) struct RecordTally {
    pub records: usize,
    /// How many records give the function no type.
    pub untyped: usize,
    /// How many records account for every indirect call in the function's code.
    pub complete: usize,
}

impl Merger<'_, '_> {
    pub fn function_at(&self, address: u64) -> Option<FunctionId> {
        let index = self
            .code
            .binary_search_by_key(&address, |code| code.address);
        index.ok().map(|index| FunctionId(index as u32))
    }

    pub fn function_around(&self, address: u64) -> Option<FunctionId> {
        let index = self
            .code
            .partition_point(|code| code.address <= address)
            .checked_sub(1)?;
        let code = &self.code[index];
        (code.size == 0 || address - code.address < code.size).then_some(FunctionId(index as u32))
    }

    /// Like `function_at`, but adds a placeholder function for a callee that is not defined.
    pub fn callee_at(&mut self, address: u64) -> Option<FunctionId> {
        if address == crate::image::ABSENT {
            return None;
        }
        self.function_at(address).or_else(|| {
            let import = self.image.import_at(address);
            let function = || Function {
                name: import.map_or_else(
                    || format!("sub_{address:x}").into(),
                    |import| import.name.into(),
                ),
                availability: if import.is_some_and(|import| import.weak) {
                    Availability::Absent
                } else {
                    Availability::Unknown
                },
                ..Function::default()
            };
            Some(
                *self
                    .imports
                    .entry(address)
                    .or_insert_with(|| self.program.add(function())),
            )
        })
    }
}

pub(super) fn distinct<T: Ord>(list: &mut Vec<T>) {
    list.sort_unstable();
    list.dedup();
}
