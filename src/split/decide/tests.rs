//! `decide` on seeded programs, against a search from each function by itself.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;
use crate::split::summary::{Bounds, FunctionFacts, Linkage, Symbol, SymbolKind};

const MODULES: usize = 4;
const BUDGET: u32 = 1000;

/// A function or an LDS variable. The variables come last.
struct Global {
    home: usize,
    kind: SymbolKind,
    calls: Vec<usize>,
    references: Vec<usize>,
}

struct Sample {
    globals: Vec<Global>,
    functions: usize,
}

impl Sample {
    fn new(random: &mut Rng) -> Self {
        let (kernels, functions) = (random.usize(1..4), random.usize(5..14));
        let all = functions + random.usize(0..4);
        let mut global = |index: usize| {
            let home = random.usize(..MODULES);
            let kernel = (index < kernels).then(|| Bounds {
                fewest_threads: random.u32(1..=64),
                most_threads: 64 << random.u32(..5),
                fewest_waves: random.u32(..5) * 2,
                most_waves: u32::MAX,
            });
            let facts = FunctionFacts {
                kernel,
                instructions: random.u32(1..800),
                calls_pointer: random.u8(..8) == 0,
                needs: Needs::AGPRS.when(random.u8(..8) == 0)
                    | Needs::ALL_INPUTS.when(random.u8(..8) == 0),
                ..FunctionFacts::default()
            };
            let size = Some(random.u32(..5) * 100);
            let is_function = index < functions;
            let mut some = |most: usize, end| {
                Vec::from_iter(
                    (0..random.usize(..=most * usize::from(is_function)))
                        .map(|_| random.usize(kernels..end)),
                )
            };
            let (calls, mut references) = (some(2, functions), some(2, all));
            references.retain(|&it| it >= functions || it % 4 == 0);
            references.sort_unstable();
            references.dedup();
            let kind = if is_function {
                SymbolKind::Function(facts)
            } else {
                SymbolKind::Lds { size, align: 4 }
            };
            Global {
                home,
                kind,
                calls,
                references,
            }
        };
        Self {
            globals: (0..all).map(&mut global).collect(),
            functions,
        }
    }

    /// Every module declares all that it does not define.
    fn summaries(&self) -> Vec<Summary> {
        let symbols = |module| {
            Vec::from_iter(self.globals.iter().enumerate().map(|(index, global)| {
                let is_home = global.home == module;
                let own = |list: &Vec<usize>| if is_home { list.clone() } else { Vec::new() };
                Symbol {
                    name: format!("@{index}"),
                    linkage: if is_home {
                        Linkage::Strong
                    } else {
                        Linkage::Declared
                    },
                    is_kept: false,
                    is_made_hidden: false,
                    specialisable_calls: Vec::new(),
                    kind: if is_home || index >= self.functions {
                        global.kind
                    } else {
                        SymbolKind::Function(FunctionFacts::default())
                    },
                    calls: own(&global.calls),
                    references: own(&global.references),
                }
            }))
        };
        Vec::from_iter((0..MODULES).map(|module| Summary {
            symbols: symbols(module),
            ..Summary::default()
        }))
    }

    fn facts(&self, index: usize) -> FunctionFacts {
        match self.globals[index].kind {
            SymbolKind::Function(facts) => facts,
            _ => FunctionFacts::default(),
        }
    }

    fn kernels(&self) -> impl Iterator<Item = usize> {
        (0..self.functions).filter(|&index| self.facts(index).kernel.is_some())
    }

    fn closure(
        roots: impl IntoIterator<Item = usize>,
        next: impl Fn(usize) -> Vec<usize>,
    ) -> BTreeSet<usize> {
        let mut found = BTreeSet::from_iter(roots);
        loop {
            let more = BTreeSet::from_iter(
                found
                    .iter()
                    .flat_map(|&index| next(index))
                    .chain(found.iter().copied()),
            );
            if more == found {
                return found;
            }
            found = more;
        }
    }

    fn live(&self) -> BTreeSet<usize> {
        Self::closure(self.kernels(), |index| {
            [
                &self.globals[index].calls[..],
                &self.globals[index].references,
            ]
            .concat()
        })
    }

    fn taken(&self) -> Vec<usize> {
        let named = self
            .live()
            .into_iter()
            .flat_map(|index| self.globals[index].references.clone());
        named.filter(|&index| index < self.functions).collect()
    }

    fn reach(&self, from: usize) -> BTreeSet<usize> {
        let taken = self.taken();
        Self::closure([from], |index| {
            let pointed = taken.iter().filter(|_| self.facts(index).calls_pointer);
            self.globals[index]
                .calls
                .iter()
                .chain(pointed)
                .copied()
                .collect()
        })
    }

    fn check_needs_and_bounds(&self, decisions: &[Decisions]) {
        for index in (0..self.functions).filter(|&index| self.facts(index).kernel.is_none()) {
            let below = self
                .reach(index)
                .into_iter()
                .map(|callee| self.facts(callee));
            let needs = below.fold(Needs::NONE, |all, it| {
                all | it.needs | Needs::ALL_INPUTS.when(it.calls_pointer)
            });
            let names_lds = |callee: usize| {
                self.globals[callee]
                    .references
                    .iter()
                    .any(|&it| it >= self.functions)
            };
            let needs = needs | Needs::for_lds().when(self.reach(index).into_iter().any(names_lds));
            let above = self
                .kernels()
                .filter(|&kernel| self.reach(kernel).contains(&index));
            let is_exposed = self
                .taken()
                .iter()
                .any(|&it| self.reach(it).contains(&index));
            let bounds = above
                .filter_map(|kernel| self.facts(kernel).kernel)
                .chain(is_exposed.then_some(Bounds::ANY))
                .reduce(Bounds::join);
            for (module, decisions) in decisions.iter().enumerate() {
                let decided = &decisions[&format!("@{index}")];
                let expected = if module == self.globals[index].home {
                    (Some(needs), bounds)
                } else {
                    (Some(needs), None)
                };
                assert_eq!((decided.needs, decided.bounds), expected);
                assert_eq!(decided.spares_agprs, !needs.has(Needs::AGPRS));
            }
        }
    }

    /// Gives the number of kernels whose LDS was laid out.
    fn check_lds(&self, decisions: &[Decisions]) -> usize {
        let decided = |index: usize| &decisions[self.globals[index].home][&format!("@{index}")];
        let variables = |user: usize| {
            self.globals[user]
                .references
                .iter()
                .copied()
                .filter(|&it| it >= self.functions)
        };
        let is_laid_out = |kernel: &usize| {
            let users = Vec::from_iter(
                self.reach(*kernel)
                    .into_iter()
                    .filter(|&user| variables(user).count() > 0),
            );
            let Some(lds) = decided(*kernel).lds else {
                let is_left_alone = |&user: &usize| {
                    (self.globals[user].home == self.globals[*kernel].home
                        || decided(user).relies_on_inlining)
                        && decided(user).lds_addresses.is_empty()
                };
                assert!(users.iter().all(is_left_alone));
                return false;
            };
            let uses = users.iter().flat_map(|&user| {
                variables(user).map(move |it| (it, decided(user).lds_addresses[&format!("@{it}")]))
            });
            let places = BTreeSet::from_iter(uses);
            for (variable, place) in &places {
                let end = place.address + u64::from(place.size);
                assert!(place.address % u64::from(place.align) == 0 && end <= lds.size);
                assert!(place.size > 0 || lds.has_dynamic && place.address == lds.size);
                for (other, other_place) in places
                    .iter()
                    .filter(|(_, it)| it != place && it.address >= place.address)
                {
                    assert!(other != variable && (other_place.address >= end || place.size == 0));
                }
                assert_eq!(
                    places
                        .iter()
                        .filter(|(_, it)| it == place && it.size > 0)
                        .count(),
                    usize::from(place.size > 0)
                );
            }
            true
        };
        self.kernels().filter(is_laid_out).count()
    }

    /// Gives the number of functions that are inlined.
    fn check_inlining(&self, decisions: &[Decisions]) -> usize {
        let is_inlined =
            |index: &usize| decisions[self.globals[*index].home][&format!("@{index}")].is_inlined;
        let inlined = Vec::from_iter((0..self.functions).filter(is_inlined));
        let is_recursive = |index: usize| {
            Self::closure(self.globals[index].calls.clone(), |it| {
                self.globals[it].calls.clone()
            })
            .contains(&index)
        };
        for index in inlined.iter().filter(|&&index| !is_recursive(index)) {
            let calls = self
                .live()
                .into_iter()
                .flat_map(|caller| self.globals[caller].calls.clone());
            assert_eq!(calls.filter(|callee| callee == index).count(), 1);
            assert!(!self.taken().contains(index));
        }
        for host in self
            .live()
            .into_iter()
            .filter(|host| *host < self.functions && !inlined.contains(host))
        {
            let within = |index: usize| {
                self.globals[index]
                    .calls
                    .iter()
                    .copied()
                    .filter(|&it| inlined.contains(&it) && !is_recursive(it))
                    .collect()
            };
            let taken_in = Self::closure(within(host), within);
            assert!(
                taken_in
                    .iter()
                    .map(|&index| self.facts(index).instructions)
                    .sum::<u32>()
                    <= BUDGET
            );
        }
        inlined.len()
    }
}

#[test]
fn decisions_are_those_of_a_naive_search() {
    let target = Target::parse("gfx90a").unwrap();
    let (mut laid_out, mut inlined, mut with_holes) = (0, 0, 0);
    for seed in 0..400 {
        println!("seed {seed}");
        let sample = Sample::new(&mut Rng::with_seed(seed));
        match decide(
            &sample.summaries(),
            Policy {
                target,
                inline_budget: BUDGET,
                places_all_lds_or_none: seed % 4 == 0,
                passes_threads_down: true,
            },
        ) {
            Ok(decisions) => {
                sample.check_needs_and_bounds(&decisions);
                laid_out += sample.check_lds(&decisions);
                inlined += sample.check_inlining(&decisions);
            }
            Err(WhyWhole::LdsWithHoles(_)) => with_holes += 1,
            Err(other) => panic!("{other:?}"),
        }
    }
    assert!(
        laid_out > 100 && inlined > 100 && with_holes < 60,
        "{laid_out}, {inlined}, {with_holes}"
    );
}
