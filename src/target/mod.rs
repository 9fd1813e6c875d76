//! What each GPU offers a kernel: register files, granules, limits and occupancy.
//!
//! A [`Processor`] is one row of the table in `rows`. A [`Target`] adds what a code object's ELF
//! header says besides, and answers every question that the rest of kdlink has about the hardware,
//! so that no other module needs to know a processor by name.
//!
//! | File | Answers |
//! | --- | --- |
//! | `id` | Which target a header or a name means, and which targets link together |
//! | `registers` | How register counts become descriptor fields, and how many there can be |
//! | `features` | Which other descriptor fields exist, and the limits on memory |
//! | `occupancy` | How many waves fit, and whether a work-group can launch at all |

mod features;
mod id;
mod occupancy;
mod processor;
mod registers;
mod rows;
#[cfg(test)]
pub(crate) mod tests;

pub(crate) use id::{CodeObjectVersion, Setting, Target, TargetError};
pub use occupancy::Limiter;
pub(crate) use occupancy::{Demand, Launch, MAX_WORKGROUP_SIZE, Occupancy};
pub(crate) use processor::{Processor, Wave};
