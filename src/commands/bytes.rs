//! `check`, `report` and `patch` for a JIT or a build tool: bytes in and out, with no file and no process.
//!
//! The bytes may be anything that a file may. Reports and errors call them `<bytes>`. A manifest goes
//! in [`Options::manifest_text`].
//!
//! ```
//! use kdlink::report::{Rule, Severity};
//!
//! let object = std::fs::read("samples/objects/kernels.o")?;
//! let report = kdlink::bytes::check(&object, &kdlink::Options::default())?;
//! let (_, finding) = report.findings().next().unwrap();
//! // Its callees are in other objects.
//! assert_eq!((finding.rule, finding.severity), (Rule::UndefinedCallee, Severity::Error));
//! assert_eq!(finding.chain.first(), finding.kernel.as_ref());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use super::inspect::{Detail, inspect};
use crate::container;
use crate::error::Result;
use crate::input::Input;
use crate::pipeline::{self, Context, Options};
use crate::report::Report;

/// What [`patch`] made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Patched {
    /// The corrected file, which is the same as the input if that was right.
    pub bytes: Vec<u8>,
    /// What changed in each kernel, and any warnings.
    pub report: Report,
}

/// As [`check`](crate::check), for bytes.
///
/// # Errors
/// If nothing could be read. A program that is wrong is not an `Err`: see [`Report::has_errors`].
/// Nor is a damaged part among good ones: see [`Report::failures`].
pub fn check(bytes: &[u8], options: &Options) -> Result<Report> {
    inspect(&[Input::Held(bytes)], options, Detail::Kernels)
}

/// As [`report`](crate::report()), for bytes.
///
/// # Errors
/// As for [`check`].
pub fn report(bytes: &[u8], options: &Options) -> Result<Report> {
    inspect(&[Input::Held(bytes)], options, Detail::Functions)
}

/// As [`patch`](crate::patch), for bytes.
///
/// # Errors
/// If any part is damaged, a kernel cannot be made right, or the result does not fit its host file.
pub fn patch(bytes: &[u8], options: &Options) -> Result<Patched> {
    let (report, edits) = pipeline::correct(
        Input::Held(bytes).name(),
        bytes,
        &[],
        &Context::new(options)?,
    )?;
    let bytes = Vec::from_iter(container::pieces(bytes, &edits)).concat();
    Ok(Patched { bytes, report })
}
