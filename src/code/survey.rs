//! Reads all the functions of an image.
//!
//! Each function is first read within its own extent, in parallel. Call targets and taken addresses may start further
//! functions, which is how those of a stripped file are found. Functions that left their extent are then read again
//! without bounds. Last, wave sizes and stack argument sizes pass from callers to callees. All rereading is charged to
//! one budget, so no arrangement of symbols makes the work quadratic.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::function::{FunctionReader, FunctionReading, ReadingPlan};
use super::graph::{CallRole, ControlFlow};
use super::layout::CodeLayout;
use super::stack_event::Addressing;
use super::walk::{Bounds, Detail};
use super::{CodeFacts, distances};
use crate::graph::Reach;
use crate::image::{Image, Pointer};
use crate::program::Source;
use crate::target::Wave;

/// Below this many bytes of code, starting threads costs more than it saves.
pub(super) const PARALLEL_BYTES: u64 = 256 << 10;
/// The most functions that a thread takes at once. Large functions tend to be adjacent, so a small share spreads them.
const LARGEST_SHARE: usize = 4;
/// The budget for rereading, in instructions, is `LEAST_WORK` plus this many for each byte of code.
const WORK_PER_BYTE: usize = 8;
const LEAST_WORK: usize = 1 << 20;
/// The most rounds of rereading functions because other functions were discovered since.
const CORRECTIONS: usize = 3;

pub(crate) struct Survey<'i> {
    reader: FunctionReader<'i>,
    readings: BTreeMap<u64, Box<FunctionReading>>,
    relative_pointers: Vec<Pointer>,
    budget: usize,
}

impl<'i> Survey<'i> {
    /// Analyses every function of `image`. `None` if the target has no decoder.
    pub fn of(image: &'i Image<'i>) -> Option<Self> {
        Self::in_detail(image, Detail::Notable)
    }

    pub(super) fn in_detail(image: &'i Image<'i>, detail: Detail) -> Option<Self> {
        let mut survey = Self::unread(image, detail)?;
        survey.read_all();
        survey.inherit_waves();
        survey.settle_calls();
        Some(survey)
    }

    /// [`Self::control_flow`] without reading the rest of the image, for a kernel whose symbol has a size and whose
    /// control flow stays within that size. `None` for any other function.
    pub fn of_lone_kernel(image: &'i Image<'i>, address: u64) -> Option<ControlFlow> {
        let reader = Self::unread(image, Detail::Every)?.reader;
        let extent = reader.layout.extent_at(address).filter(|e| e.is_whole())?;
        let wave = extent.kernel?.launch.wave;
        let plan = ReadingPlan {
            bounds: Bounds::Extent,
            wave: Some(wave),
        };
        let body = reader.body(extent, plan);
        let flow = ControlFlow::new(&body, wave, &[]);
        let stays = flow
            .instructions
            .iter()
            .all(|at| at.role == CallRole::Within);
        (stays && body.walk.exits.is_empty() && !body.trace.provisional).then_some(flow)
    }

    fn unread(image: &'i Image<'i>, detail: Detail) -> Option<Self> {
        let mut layout = CodeLayout::new(image, image.target.processor.isa()?);
        let mut stored: Vec<_> = image.pointers.iter().map(|pointer| pointer.to).collect();
        stored.retain(|&address| layout.is_instruction(address));
        stored.sort_unstable();
        stored.dedup();
        let mut slots: Vec<_> = image.slots.values().copied().collect();
        slots.sort_unstable();
        for &address in stored.iter().chain(&slots) {
            if !layout.is_inside_sized(address) {
                layout.add(address);
            }
        }

        let mut modes = image.kernels.iter().map(Addressing::of_kernel);
        let addressing = modes
            .next()
            .filter(|&first| modes.all(|mode| mode == first));
        let bytes: usize = image.code.iter().map(|segment| segment.bytes.len()).sum();
        Some(Self {
            reader: FunctionReader {
                may_have_callees: OnceLock::new(),
                layout,
                stored,
                addressing,
                detail,
            },
            readings: BTreeMap::new(),
            relative_pointers: Vec::new(),
            budget: LEAST_WORK + WORK_PER_BYTE * bytes,
        })
    }

    pub fn control_flow(&self, address: u64) -> Option<ControlFlow> {
        let reading = self.readings.get(&address)?;
        let extent = self.reader.layout.extent_at(address)?;
        let body = self.reader.body(extent, reading.plan);
        let wave = self.reader.wave_to_decode(reading.plan);
        Some(ControlFlow::new(&body, wave, &reading.through_entry))
    }

    /// The survey's result for a function, and for comparison the result of decoding each of its instructions.
    #[cfg(test)]
    pub(super) fn both_ways(
        &self,
        address: u64,
    ) -> Option<(&super::CodeFunction, super::CodeFunction)> {
        let reading = self.readings.get(&address)?;
        let body = self
            .reader
            .body(self.reader.layout.extent_at(address)?, reading.plan);
        Some((
            &reading.function,
            self.reader.summarise(body, reading.plan).function,
        ))
    }

    pub(super) fn into_code(self) -> CodeFacts {
        let readings = self.readings.into_values();
        CodeFacts {
            functions: readings.map(|reading| reading.function).collect(),
            relative_pointers: self.relative_pointers,
        }
    }

    fn read_all(&mut self) {
        let mut pending = self.reader.layout.addresses();
        for _ in 0..=CORRECTIONS {
            while !pending.is_empty() {
                self.read_within_extents(&pending);
                self.follow_leaks(&pending);
                pending = self.discover(&pending);
            }
            pending = self.discover_by_distance();
            pending.extend(self.outdated());
            if pending.is_empty() {
                break;
            }
        }
        self.cover_leaks();
    }

    /// Finds the relative function pointers in data, and returns the functions that they newly reveal.
    fn discover_by_distance(&mut self) -> Vec<u64> {
        let readings = || self.readings.values().map(Box::as_ref);
        let calls_a_pointer = |reading: &FunctionReading| {
            reading.function.calls_indirectly || !reading.through_entry.is_empty()
        };
        let layout = &mut self.reader.layout;
        if layout.image.distances.is_empty() && !readings().any(calls_a_pointer) {
            return Vec::new();
        }
        let decoder = layout.decoder(layout.image.target.default_wave());
        let referenced =
            readings().flat_map(|reading| reading.function.data_references.iter().copied());
        self.relative_pointers = distances::find(layout.image, referenced, |address| {
            layout.is_instruction(address)
                && (layout.is_start(address)
                    || !layout.is_inside_sized(address) && layout.has_prologue(decoder, address))
        });
        let targets = self.relative_pointers.iter().map(|pointer| pointer.to);
        targets.filter(|&address| layout.add(address)).collect()
    }

    fn read_within_extents(&mut self, addresses: &[u64]) {
        let layout = &self.reader.layout;
        let (image, target) = (layout.image, layout.image.target);
        let only_wave = [Wave::W32, Wave::W64].iter().any(|&w| !target.supports(w));
        let plans = addresses.iter().map(|&address| {
            let plan = ReadingPlan {
                bounds: Bounds::Extent,
                wave: only_wave
                    .then(|| target.default_wave())
                    .or(image.likely_wave(address)),
            };
            (address, plan)
        });
        self.read_each(plans.collect());
    }

    fn read_each(&mut self, plans: Vec<(u64, ReadingPlan)>) {
        let reader = &self.reader;
        let jobs: Vec<_> = plans
            .into_iter()
            .filter_map(|(address, plan)| Some((reader.layout.extent_at(address)?, plan)))
            .collect();
        let read = |&(extent, plan): &_| Box::new(reader.read(extent, plan));
        let bytes = jobs.iter().map(|(extent, _)| extent.limit - extent.start);
        let readings: Vec<_> = if jobs.len() > 1 && bytes.sum::<u64>() >= PARALLEL_BYTES {
            jobs.par_iter()
                .with_max_len(LARGEST_SHARE)
                .map(read)
                .collect()
        } else {
            jobs.iter().map(read).collect()
        };
        for reading in readings {
            self.budget = self.budget.saturating_sub(reading.work);
            self.readings.insert(reading.function.address, reading);
        }
    }

    /// Rereads without bounds the functions that left their extent, kernels first, while the budget lasts.
    fn follow_leaks(&mut self, addresses: &[u64]) {
        let leaks = |address: &&u64| {
            self.readings
                .get(address)
                .is_some_and(|r| !r.leaks.is_empty())
        };
        let mut leaking: Vec<_> = addresses
            .iter()
            .filter(leaks)
            .filter_map(|&address| self.reader.layout.extent_at(address))
            .collect();
        leaking.sort_by_key(|extent| extent.kernel.is_none());
        for extent in leaking {
            if self.budget == 0 {
                return;
            }
            let FunctionReading { plan, runs_on, .. } = *self.readings[&extent.start];
            let bounds = Bounds::Anywhere { runs_on };
            self.read_each(vec![(extent.start, ReadingPlan { bounds, ..plan })]);
        }
    }

    /// Starts a function at each new address that the given functions call or take, and returns the new starts.
    fn discover(&mut self, addresses: &[u64]) -> Vec<u64> {
        let layout = &mut self.reader.layout;
        let mut found = Vec::new();
        let readings = addresses
            .iter()
            .filter_map(|at| self.readings.get(at).map(Box::as_ref));
        for FunctionReading { function, .. } in readings.filter(|_| self.budget > 0) {
            for &address in &function.calls {
                found.extend(layout.add(address).then_some(address));
            }
            for &address in &function.takes_addresses {
                let starts = !layout.is_inside_sized(address) && layout.add(address);
                found.extend(starts.then_some(address));
            }
        }
        found
    }

    /// The functions to reread, because a start found since cuts them short or they called an undiscovered callee.
    fn outdated(&self) -> Vec<u64> {
        let is_outdated = |address, reading: &FunctionReading| {
            let limit = self.reader.layout.extent_at(address)?.limit;
            let was_cut = limit < reading.limit && limit < reading.end;
            (self.budget > 0 && (was_cut || reading.provisional)).then_some(address)
        };
        let readings = self.readings.iter();
        readings
            .filter_map(|(&address, reading)| is_outdated(address, reading))
            .collect()
    }

    /// Handles the functions that left their extent and were not read again, for lack of budget.
    /// Each is taken to call the function whose code it enters, so that code is still counted.
    fn cover_leaks(&mut self) {
        let layout = &self.reader.layout;
        for FunctionReading {
            function, leaks, ..
        } in self.readings.values_mut().map(Box::as_mut)
        {
            let leaks = leaks.iter().filter(|&&leak| layout.is_instruction(leak));
            let owners = leaks.filter_map(|&leak| Some(layout.extent_around(leak)?.start));
            function
                .calls
                .extend(owners.filter(|&owner| owner != function.address));
        }
    }

    /// A function whose code shows no wave size inherits the wave size of its callers, if they agree.
    fn inherit_waves(&mut self) {
        let is_open = |reading: &FunctionReading| reading.plan.wave.is_none();
        if !self.readings.values().any(|reading| is_open(reading)) {
            return;
        }
        let known = self
            .readings
            .iter()
            .filter_map(|(&address, reading)| Some((address, reading.plan.wave?)));
        let reached = Reach::new(known, |(caller, wave)| {
            let callees = self.readings[&caller].function.calls.iter();
            callees
                .filter(|callee| {
                    self.readings
                        .get(callee)
                        .is_some_and(|reading| is_open(reading))
                })
                .map(move |&callee| (callee, wave))
        });
        let plans = self
            .readings
            .iter()
            .filter(|(_, reading)| is_open(reading))
            .filter_map(|(&address, reading)| {
                let wave =
                    match [Wave::W32, Wave::W64].map(|wave| reached.contains((address, wave))) {
                        [true, false] => Some(Wave::W32),
                        [false, true] => Some(Wave::W64),
                        _ => return None,
                    };
                let bounds = reading.plan.bounds;
                Some((address, ReadingPlan { bounds, wave }))
            });
        self.read_each(plans.collect());
    }

    fn settle_calls(&mut self) {
        let mut links = FxHashSet::default();
        let mut arguments = FxHashMap::<u64, u32>::default();
        for reading in self.readings.values() {
            links.extend(reading.links.iter().copied());
            for (&callee, &bytes) in &reading.arguments {
                let most = arguments.entry(callee).or_default();
                *most = bytes.max(*most);
            }
        }
        for (&address, reading) in &mut self.readings {
            reading
                .through_entry
                .retain(|&sgpr| !links.contains(&(address, sgpr)));
            let function = &mut reading.function;
            function.calls_indirectly |= !reading.through_entry.is_empty();
            // Grow the callee's frame to hold the arguments that callers store there, even if it never reads them.
            if let Some(&bytes) = arguments
                .get(&address)
                .filter(|&&n| n > function.frame.value)
            {
                (function.frame.value, function.frame.source) = (bytes, Some(Source::Code));
            }
            for list in [
                &mut function.calls,
                &mut function.takes_addresses,
                &mut function.data_references,
            ] {
                list.sort_unstable();
                list.dedup();
            }
        }
    }
}
