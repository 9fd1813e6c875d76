//! Speaks to a compiler driver: asks what it would run, and runs those steps.
//!
//! | File | Job |
//! | --- | --- |
//! | `plan` | Asking with `-###`, and reading the answer |
//! | `step` | One command of a plan, and what it is for |
//! | `wrapper` | The command line of the new offload driver's one link step |
//! | `jobserver` | Free slots of the make above |
//! | `interrupt` | Stopping cleanly on a signal |

pub(crate) mod interrupt;
pub(crate) mod jobserver;
mod plan;
mod step;
mod wrapper;

pub(crate) use plan::DriverPlan;
pub(crate) use step::{Role, Step};
pub(crate) use wrapper::WrapperLine;
