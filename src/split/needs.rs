//! What a function needs its kernel to set up: work-item ids, pointers, hidden arguments and AGPRs.
//!
//! LLVM marks unneeded inputs with `amdgpu-no-*` attributes, so that callers neither enable nor pass them. It infers
//! these only for functions whose callees it sees, and kdlink trusts them. For other functions, kdlink assumes that
//! inputs are read through intrinsics: `llvm.amdgcn.workitem.id.y` needs `workitem-id-y`. Any doubt counts as a need,
//! which is safe because an unused input is only wasteful. The tests compare the result with LLVM's.

use std::ops::BitOr;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::ir::{self, Item};
use crate::target::Target;

/// The inputs that a kernel can set up. Each is a bit of [`Needs`], and the end of an `amdgpu-no-*` attribute's name.
const INPUTS: [&str; 19] = [
    "workitem-id-x",
    "workitem-id-y",
    "workitem-id-z",
    "workgroup-id-x",
    "workgroup-id-y",
    "workgroup-id-z",
    "cluster-id-x",
    "cluster-id-y",
    "cluster-id-z",
    "dispatch-ptr",
    "dispatch-id",
    "lds-kernel-id",
    "implicitarg-ptr",
    "queue-ptr",
    "hostcall-ptr",
    "heap-ptr",
    "multigrid-sync-arg",
    "default-queue",
    "completion-action",
];

/// The name of every intrinsic that reads one of [`INPUTS`] has one of these.
const MARKS_OF_AN_INPUT: [&str; 9] = [
    "workitem",
    "workgroup",
    "cluster",
    "dispatch",
    "queue",
    "implicit",
    "kernel.id",
    "kernarg",
    "r600",
];

/// The hidden arguments below this offset give the size of the launch, and have no attribute.
const END_OF_LAUNCH_SIZES: u32 = 24;

/// The attributes that say a function uses no AGPRs. LLVM 19 and 20 know the second, and later versions the first.
pub(super) const WITHOUT_AGPRS: [&str; 2] = [r#""amdgpu-agpr-alloc"="0""#, r#""amdgpu-no-agpr""#];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Needs(u32);

impl Needs {
    pub const NONE: Self = Self(0);
    pub const ALL_INPUTS: Self = Self((1 << INPUTS.len()) - 1);
    /// Inline assembly has an AGPR among its operands or clobbers. All other code can be compiled without AGPRs.
    pub const AGPRS: Self = Self(1 << INPUTS.len());
    /// The code traps, or casts an LDS or scratch pointer. `on` turns this into the inputs that a given GPU needs.
    const APERTURES: Self = Self(2 << INPUTS.len());

    /// A definition's own needs, without those of its callees in other modules.
    pub fn of_definition(function: &Item, attributes: &[&str]) -> Self {
        let stated = Self::inputs(|input| {
            let is_ruled_out = |it: &&str| {
                it.strip_prefix("\"amdgpu-no-")
                    .and_then(|it| it.strip_suffix('"'))
                    == Some(input)
            };
            !attributes.iter().any(is_ruled_out)
        });
        let inputs = if stated == Self::ALL_INPUTS {
            Self::of_instructions(function)
        } else {
            stated
        };
        inputs | Self::AGPRS.when(function.instructions().any(constrains_to_agpr))
    }

    pub fn of_instructions(function: &Item) -> Self {
        let of_instruction = |instruction: &str| {
            let named = ir::globals(instruction).map(|name| &instruction[name]);
            let casts = instruction.contains("addrspacecast");
            named
                .filter_map(|name| name.strip_prefix("@llvm."))
                .map(Self::of_intrinsic)
                .fold(Self::APERTURES.when(casts), Self::bitor)
        };
        let needs = function.instructions().map(of_instruction);
        let needs = needs.fold(Self::NONE, Self::bitor);
        let pointer = Self::named("implicitarg-ptr");
        let may_read_any = needs.has(pointer) && !reads_only_launch_sizes(function);
        // In `INPUTS`, `implicitarg-ptr` is followed by everything that can be read through it, so set all those bits.
        needs | Self(Self::ALL_INPUTS.0 & !(pointer.0 - 1)).when(may_read_any)
    }

    fn of_intrinsic(name: &str) -> Self {
        let name = name.strip_prefix("amdgcn.").unwrap_or(name);
        let input = name.replace('.', "-");
        let named = Self::named(&input);
        match name {
            "trap" | "debugtrap" | "ubsantrap" | "is.shared" | "is.private" => Self::APERTURES,
            _ if name.starts_with("addrspacecast") => Self::APERTURES,
            "queue.ptr" => named | Self::named("implicitarg-ptr"),
            // Where there are clusters, a work-group's id is worked out from its cluster's.
            _ if named != Self::NONE && !name.starts_with("cluster") => {
                named | Self::named(&input.replace("workgroup", "cluster"))
            }
            _ => Self::ALL_INPUTS.when(MARKS_OF_AN_INPUT.iter().any(|mark| name.contains(mark))),
        }
    }

    /// The attributes that rule out every input which is not needed.
    pub fn attributes(self) -> impl Iterator<Item = String> {
        let unneeded = INPUTS
            .iter()
            .zip(0..)
            .filter(move |(_, bit)| self.0 >> bit & 1 == 0);
        unneeded.map(|(input, _)| format!("\"amdgpu-no-{input}\""))
    }

    /// Code that uses LDS needs the kernel's id: a compiler that places LDS itself may look addresses up by that id.
    pub fn for_lds() -> Self {
        Self::named("lds-kernel-id")
    }

    pub fn on(self, target: Target) -> Self {
        let reads_queue = self.has(Self::APERTURES) && !target.has_aperture_registers();
        let queue = Self::named("queue-ptr") | Self::named("implicitarg-ptr");
        Self(self.0 & !Self::APERTURES.0) | queue.when(reads_queue)
    }

    pub fn has(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    pub fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::NONE }
    }

    fn named(name: &str) -> Self {
        Self::inputs(|input| input == name)
    }

    fn inputs(is_needed: impl Fn(&str) -> bool) -> Self {
        let needed = INPUTS.iter().zip(0..).filter(|(input, _)| is_needed(input));
        Self(needed.map(|(_, bit)| 1 << bit).sum())
    }
}

impl BitOr for Needs {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// Whether the hidden-argument pointer is used only for loads at small offsets, as `blockDim` does. This recognises the
/// pattern `getelementptr i8, ptr, 12` and then `load`. Any other use gives false, the safe answer.
fn reads_only_launch_sizes(function: &Item) -> bool {
    // IR values: `bases` hold the hidden-argument pointer, `offsets` a small offset, and `fields` the sum of the two.
    let [mut bases, mut offsets, mut fields] = [(); 3].map(|()| FxHashSet::default());
    let mut others = Vec::new();
    for (result, operation) in function.instructions().map(ir::result_and_operation) {
        let operands = Vec::from_iter(operation.split(", ").filter(|it| !it.starts_with('!')));
        let is_small = |operand: &str| {
            let value = operand.strip_prefix("i64 ").unwrap_or_default();
            offsets.contains(value) || value.parse().is_ok_and(|it: u32| it < END_OF_LAUNCH_SIZES)
        };
        let is_base =
            |operand: &str| bases.contains(operand.trim_start_matches("ptr addrspace(4) "));
        match (operation.split(' ').next(), &operands[..]) {
            (Some("load"), _) => {}
            (Some("call"), [call]) if call.contains("@llvm.amdgcn.implicitarg.ptr(") => {
                bases.extend(result)
            }
            (Some("select"), [_, one, other]) if is_small(one) && is_small(other) => {
                offsets.extend(result)
            }
            (Some("getelementptr"), [element, base, offset])
                if element.ends_with(" i8") && is_base(base) && is_small(offset) =>
            {
                fields.extend(result)
            }
            _ => others.push(operation),
        }
    }
    others.into_iter().all(|operation| {
        let mut values = ir::names(operation).map(|name| &operation[name]);
        !values.any(|value| bases.contains(value) || fields.contains(value))
    })
}

/// Whether an instruction is inline assembly whose second string, the constraints, asks for an AGPR: `a` in a list such
/// as `=&a,v`, or a named register as in `~{a5}` and `{a[0:3]}`.
pub(super) fn constrains_to_agpr(instruction: &str) -> bool {
    let Some((_, assembly)) = instruction.split_once(" asm ") else {
        return false;
    };
    let constraints = assembly.split('"').nth(3).unwrap_or_default();
    constraints
        .split(',')
        .any(|constraint| match constraint.split_once('{') {
            Some((_, register)) => register.starts_with('a'),
            // `VA` stands for either kind of register, and `A` alone for a constant.
            None => constraint.contains('a') || constraint.contains("VA"),
        })
}
