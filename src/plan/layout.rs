//! Addresses for LDS variables, and ids for named barriers.
//!
//! A function's code holds one address for a variable, whichever kernel calls it. So two variables may overlap only if
//! no kernel reaches both. Finding the smallest such layout is NP-hard, so this module places the variables first-fit
//! in a few orders and keeps the best result.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashSet;

use super::Allocation;
use super::users::{UserSet, Users};
use crate::program::{BARRIER_SIZE, Program, Variable, VariableId, VariableKind};
use crate::solve::Solution;

/// The bits that mark an address as that of a work-group's named barrier.
const BARRIER_ADDRESS: u64 = 0x80_2000;

pub(crate) struct Layout {
    /// The value of each variable's symbol. A variable that no kernel reaches gets the lowest address.
    pub addresses: Vec<u64>,
    /// The LDS variables and barriers that each kernel reaches, in the order of `Program::kernels`.
    pub shares: Vec<Share>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Share {
    pub variables: Arc<[VariableId]>,
    pub has_dynamic_lds: bool,
    /// The fixed LDS size, after which dynamic LDS starts. Zero if the kernel reaches no LDS variable.
    pub lds: u64,
    pub named_barriers: u64,
}

/// An LDS variable or named barrier to place. Its size is in bytes or in barrier ids.
struct Placeable<'p> {
    variable: usize,
    name: &'p str,
    size: u64,
    align: u64,
    /// The classes of kernels that reach the variable, and the number of kernels in those classes.
    users: &'p [usize],
    kernels: u64,
}

#[derive(Default)]
struct Packing {
    /// Each item's variable and address.
    addresses: Vec<(usize, u64)>,
    /// Where each class's last item ends.
    ends: Vec<u64>,
}

impl Layout {
    pub fn new(program: &Program, solution: &Solution) -> Self {
        let mut addresses = vec![0; program.variables.len()];
        if program.variables.is_empty() {
            let shares = vec![Share::default(); program.kernels.len()];
            return Self { addresses, shares };
        }
        // Reserve the LDS and barriers that the compiler allocated, since they start at 0 and cannot move.
        let compiled = Vec::from_iter(program.kernels.iter().map(|kernel| {
            let own = Allocation::of(kernel, program.target);
            (
                u64::from(own.largest_lds()),
                u64::from(own.granted.named_barriers),
            )
        }));
        let users = Users::new(program, solution, &compiled);
        let classes = users.class_of.iter().max().map_or(0, |last| last + 1);
        let [mut lds, mut barriers, mut sizes] = [(); 3].map(|()| vec![0; classes]);
        for (&class, &own) in users.class_of.iter().zip(&compiled) {
            (lds[class], barriers[class]) = own;
            sizes[class] += 1;
        }
        let items = |kind, unit: u64| -> Vec<Placeable> {
            let variables = program.variables.iter().enumerate();
            variables
                .filter(|(_, variable)| variable.kind == kind)
                .map(|(index, variable)| Placeable::new(index, variable, users.of(index), unit))
                .collect()
        };
        let dynamic = items(VariableKind::Dynamic, 1);
        let lds = best_packing(items(VariableKind::Fixed, 1), &dynamic, &lds, &sizes);
        let named = items(VariableKind::NamedBarrier, BARRIER_SIZE.into());
        let barriers = best_packing(named, &[], &barriers, &sizes);
        for &(variable, address) in &lds.addresses {
            addresses[variable] = address;
        }
        for &(variable, index) in &barriers.addresses {
            // Ids start at 1, because id 0 means no barrier.
            addresses[variable] = BARRIER_ADDRESS | ((index + 1) * u64::from(BARRIER_SIZE));
        }

        let mut variables = vec![Vec::new(); classes];
        for id in (0..program.variables.len() as u32).map(VariableId) {
            let reaching = users.of(id.index()).classes.iter();
            reaching.for_each(|&class| variables[class].push(id));
        }
        let of_classes = Vec::from_iter(variables.into_iter().enumerate().map(|(class, ids)| {
            let has = |kind| {
                ids.iter()
                    .any(|id| program.variables[id.index()].kind == kind)
            };
            let has_dynamic_lds = has(VariableKind::Dynamic);
            let has_lds = has_dynamic_lds || has(VariableKind::Fixed);
            Share {
                has_dynamic_lds,
                lds: if has_lds { lds.ends[class] } else { 0 },
                named_barriers: if has(VariableKind::NamedBarrier) {
                    barriers.ends[class]
                } else {
                    0
                },
                variables: ids.into(),
            }
        }));
        let shares = users
            .class_of
            .iter()
            .map(|&class| of_classes[class].clone());
        Self {
            addresses,
            shares: shares.collect(),
        }
    }
}

impl<'p> Placeable<'p> {
    fn new(index: usize, variable: &'p Variable, users: &'p UserSet, unit: u64) -> Self {
        Self {
            variable: index,
            name: &variable.name,
            size: u64::from(variable.size).div_ceil(unit),
            align: u64::from(variable.align).div_ceil(unit),
            users: &users.classes,
            kernels: users.kernels as u64,
        }
    }
}

/// For each class of kernels, `reserved` gives the first free address and `sizes` the number of kernels.
fn best_packing(
    mut fixed: Vec<Placeable>,
    dynamic: &[Placeable],
    reserved: &[u64],
    sizes: &[u64],
) -> Packing {
    let orders: [fn(&Placeable) -> [u64; 3]; 3] = [
        |item| [item.kernels, item.align, item.size],
        |item| [item.align, item.kernels, item.size],
        |item| [item.kernels, item.align, u64::MAX - item.size],
    ];
    // Similar variables sort the same way under several orders, so skip a sequence that was already packed.
    let mut tried = FxHashSet::default();
    let pack = |order: fn(&Placeable) -> [u64; 3]| {
        fixed.sort_by_key(|item| (Reverse(order(item)), item.name));
        let sequence = Vec::from_iter(fixed.iter().map(|item| item.variable));
        tried.insert(sequence).then(|| {
            let mut packing = first_fit(&fixed, reserved);
            place_dynamic(dynamic, &mut packing);
            packing
        })
    };
    // Minimise the largest kernel's size first, since that decides whether the program fits at all.
    let cost = |packing: &Packing| {
        (
            packing.ends.iter().copied().max(),
            packing
                .ends
                .iter()
                .zip(sizes)
                .map(|(end, size)| end * size)
                .sum::<u64>(),
        )
    };
    orders
        .into_iter()
        .filter_map(pack)
        .min_by_key(cost)
        .unwrap_or_default()
}

fn first_fit(items: &[Placeable], reserved: &[u64]) -> Packing {
    let mut taken: Vec<Vec<Range<u64>>> = reserved
        .iter()
        .map(|&end| Vec::from_iter(std::iter::once(0..end)))
        .collect();
    let mut packing = Packing {
        addresses: Vec::with_capacity(items.len()),
        ends: reserved.to_vec(),
    };
    for item in items {
        let mut obstacles: Vec<_> = item.users.iter().flat_map(|&user| &taken[user]).collect();
        obstacles.sort_by_key(|range| range.start);
        let mut start = 0;
        for obstacle in obstacles {
            if start + item.size <= obstacle.start {
                break;
            }
            start = start.max(obstacle.end.next_multiple_of(item.align));
        }
        let end = start + item.size;
        for &user in item.users {
            match taken[user].iter_mut().find(|range| range.end == start) {
                Some(neighbour) => neighbour.end = end,
                None => taken[user].push(start..end),
            }
            packing.ends[user] = packing.ends[user].max(end);
        }
        packing.addresses.push((item.variable, start));
    }
    packing
}

/// Places dynamic LDS variables. The runtime starts dynamic LDS at a kernel's fixed size, so kernels that share a
/// dynamic variable, directly or through other kernels, are all padded to the same fixed size.
fn place_dynamic(items: &[Placeable], packing: &mut Packing) {
    let mut groups = UnionFind::new(packing.ends.len());
    for pair in items.iter().flat_map(|item| item.users.windows(2)) {
        groups.union(pair[0], pair[1]);
    }
    let mut end_and_align = vec![(0, 1); packing.ends.len()];
    for item in items {
        for &user in item.users {
            let (end, align) = &mut end_and_align[groups.find_mut(user)];
            (*end, *align) = (packing.ends[user].max(*end), item.align.max(*align));
        }
    }
    for item in items {
        let group = item
            .users
            .first()
            .map(|&user| end_and_align[groups.find_mut(user)]);
        let address = group.map_or(0, |(end, align)| end.next_multiple_of(align));
        item.users
            .iter()
            .for_each(|&user| packing.ends[user] = address);
        packing.addresses.push((item.variable, address));
    }
}
