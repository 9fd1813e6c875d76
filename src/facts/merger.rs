//! A program while it is built, and the lookup of its functions by address.

use rustc_hash::FxHashMap;

use crate::code::CodeFunction;
use crate::image::Image;
use crate::program::{Availability, Function, FunctionId, Program, TypeId};

/// A [`Program`] while it is built. The sibling modules each add one kind of fact to it.
pub(super) struct Merger<'i, 'a> {
    pub image: &'i Image<'a>,
    /// Its first functions are those of `code`, in the same order.
    pub program: Program<'a>,
    pub code: Vec<CodeFunction>,
    /// One for each of `code`.
    pub tallies: Vec<RecordTally>,
    /// The function that each of the image's definitions became, if it starts one.
    pub defined: Vec<Option<FunctionId>>,
    pub imports: FxHashMap<u64, FunctionId>,
    pub types: FxHashMap<&'i str, TypeId>,
}

/// What the records of one function add up to. It has several if the linker folded others into it.
#[derive(Clone, Copy, Default)]
pub(super) struct RecordTally {
    pub records: usize,
    /// Those that give the function no type.
    pub untyped: usize,
    /// Those that account for every call through a pointer that its code makes.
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

    /// Like `function_at`, but what is called without being defined becomes a function too.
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
