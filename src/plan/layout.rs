//! Addresses for LDS variables, and ids for named barriers.
//!
//! A function's code holds one address for a variable, whichever kernel calls it. So a variable must
//! lie clear of every other that some kernel reaches together with it, and may overlap the rest.
//! Finding the smallest such layout is NP-hard; this places the variables first-fit in a few orders
//! and keeps the best.

use std::cmp::Reverse;
use std::ops::Range;

use petgraph::Direction;
use petgraph::unionfind::UnionFind;

use super::Allocation;
use crate::graph::{CallGraph, Node, Reach};
use crate::program::{BARRIER_SIZE, Program, Variable, VariableId, VariableKind};

/// The bits that mark an address as that of a work-group's named barrier.
const BARRIER_ADDRESS: u64 = 0x80_2000;

pub(crate) struct Layout {
    /// The value of each variable's symbol. One that no kernel reaches gets the lowest.
    pub addresses: Vec<u64>,
    /// One for each kernel.
    pub shares: Vec<Share>,
}

/// A kernel's part of the layout.
#[derive(Clone, Debug, Default)]
pub(crate) struct Share {
    pub variables: Vec<VariableId>,
    /// The fixed size, after which dynamic LDS starts. Zero if it reaches no LDS variable.
    pub lds: u64,
    pub named_barriers: u64,
}

/// Something to place, in bytes or in barrier ids.
struct Placeable<'p> {
    variable: usize,
    name: &'p str,
    size: u64,
    align: u64,
    /// The kernels that reach it.
    users: &'p [usize],
}

struct Packing {
    /// Each item's variable and address.
    addresses: Vec<(usize, u64)>,
    /// Where each kernel's last item ends.
    ends: Vec<u64>,
}

impl Share {
    pub fn has_dynamic_lds(&self, program: &Program) -> bool {
        self.variables
            .iter()
            .any(|id| program.variables[id.index()].kind == VariableKind::Dynamic)
    }
}

impl Layout {
    pub(super) fn new(program: &Program, graph: &CallGraph) -> Self {
        let mut layout = Self {
            addresses: vec![0; program.variables.len()],
            shares: vec![Share::default(); program.kernels.len()],
        };
        if program.variables.is_empty() {
            return layout;
        }
        let users = users_of_variables(program, graph);
        for (variable, users) in (0..).map(VariableId).zip(&users) {
            for &kernel in users {
                layout.shares[kernel].variables.push(variable);
            }
        }
        let items = |kind, unit: u64| -> Vec<Placeable> {
            program
                .variables
                .iter()
                .zip(&users)
                .enumerate()
                .filter(|(_, (variable, _))| variable.kind == kind)
                .map(|(index, (variable, users))| Placeable::new(index, variable, users, unit))
                .collect()
        };

        // What the compiler placed by itself starts at 0, and stays.
        let compiled = program
            .kernels
            .iter()
            .map(|kernel| Allocation::of(kernel, program.target));
        let (lds, barriers): (Vec<u64>, Vec<u64>) = compiled
            .map(|own| {
                (
                    u64::from(own.largest_lds()),
                    u64::from(own.granted.named_barriers),
                )
            })
            .unzip();

        let dynamic = items(VariableKind::Dynamic, 1);
        let packing = best_packing(items(VariableKind::Fixed, 1), &dynamic, &lds);
        for (variable, address) in packing.addresses {
            layout.addresses[variable] = address;
            for &kernel in &users[variable] {
                layout.shares[kernel].lds = packing.ends[kernel];
            }
        }
        let packing = best_packing(
            items(VariableKind::NamedBarrier, BARRIER_SIZE.into()),
            &[],
            &barriers,
        );
        for (variable, index) in packing.addresses {
            // Id 0 means no barrier.
            layout.addresses[variable] = BARRIER_ADDRESS | ((index + 1) * u64::from(BARRIER_SIZE));
            for &kernel in &users[variable] {
                layout.shares[kernel].named_barriers = packing.ends[kernel];
            }
        }
        layout
    }
}

impl<'p> Placeable<'p> {
    fn new(index: usize, variable: &'p Variable, users: &'p [usize], unit: u64) -> Self {
        Self {
            variable: index,
            name: &variable.name,
            size: u64::from(variable.size).div_ceil(unit),
            align: u64::from(variable.align).div_ceil(unit),
            users,
        }
    }
}

/// For each variable, the indices of the kernels that reach it.
fn users_of_variables(program: &Program, graph: &CallGraph) -> Vec<Vec<usize>> {
    let mut kernels_of = vec![Vec::new(); graph.edges.node_count()];
    for (index, kernel) in program.kernels.iter().enumerate() {
        kernels_of[kernel.function.index()].push(index);
    }
    let mut direct = vec![Vec::<Node>::new(); program.variables.len()];
    for (id, function) in program.iter() {
        for variable in &function.variables {
            direct[variable.index()].push(id.into());
        }
    }
    let users = |functions: Vec<Node>| {
        let callers = Reach::new(functions, |node| {
            graph.edges.neighbors_directed(node, Direction::Incoming)
        });
        callers
            .nodes
            .iter()
            .flat_map(|node| &kernels_of[node.index()])
            .copied()
            .collect()
    };
    direct.into_iter().map(users).collect()
}

fn best_packing(mut fixed: Vec<Placeable>, dynamic: &[Placeable], reserved: &[u64]) -> Packing {
    let orders: [fn(&Placeable) -> [u64; 3]; 3] = [
        |item| [item.users.len() as u64, item.align, item.size],
        |item| [item.align, item.users.len() as u64, item.size],
        |item| [item.users.len() as u64, item.align, u64::MAX - item.size],
    ];
    let [first, second, third] = orders.map(|order| {
        fixed.sort_by_key(|item| (Reverse(order(item)), item.name));
        let mut packing = first_fit(&fixed, reserved);
        place_dynamic(dynamic, &mut packing);
        packing
    });
    // The largest kernel decides whether the program fits at all.
    let cost = |packing: &Packing| {
        (
            packing.ends.iter().copied().max(),
            packing.ends.iter().sum::<u64>(),
        )
    };
    std::cmp::min_by_key(std::cmp::min_by_key(first, second, cost), third, cost)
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

/// The runtime puts dynamic LDS right after a kernel's fixed size. So kernels that share a dynamic
/// variable, directly or through other kernels, must all have the same fixed size.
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
