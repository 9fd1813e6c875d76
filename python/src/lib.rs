//! `kdlink._native`, which the Python package wraps.
//!
//! The Python half gives arguments their final types and documents them. This half runs kdlink
//! without the GIL, and hands a report back as JSON, so that it is the command's report exactly.

use std::ffi::OsString;
use std::path::PathBuf;

use kdlink::report::Report;
use kdlink::{Error, Options};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use rayon::ThreadPoolBuilder;

/// A JIT's code object is done sooner than a large machine starts a thread for each core.
const LARGEST_INPUT_FOR_ONE_THREAD: usize = 128 << 10;
/// What the command's main thread has on Linux.
const STACK_SIZE: usize = 8 << 20;

mod exceptions {
    pyo3::import_exception!(kdlink._errors, Error);
    pyo3::import_exception!(kdlink._errors, InputError);
    pyo3::import_exception!(kdlink._errors, UsageError);
    pyo3::import_exception!(kdlink._errors, DoesNotLinkError);
    pyo3::import_exception!(kdlink._errors, RejectedError);
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{check, main, patch, report};

    #[pymodule_export]
    #[expect(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}

/// The attributes of `kdlink._arguments.Settings`.
#[derive(FromPyObject)]
struct Settings {
    targets: Vec<String>,
    kernels: Vec<String>,
    manifest: Option<PathBuf>,
    manifest_text: Option<String>,
    deny: Vec<String>,
    allow: Vec<String>,
    stack_limit: Option<u32>,
    tighten: bool,
    jobs: Option<usize>,
    max_vgprs: Option<u32>,
    max_sgprs: Option<u32>,
    max_scratch: Option<u32>,
    max_lds: Option<u32>,
    max_spills: Option<u32>,
    min_occupancy: Option<u32>,
}

impl Settings {
    fn into_options(self) -> Options {
        let mut options = Options::default();
        options.targets = self.targets;
        options.kernels = self.kernels;
        options.manifest = self.manifest;
        options.manifest_text = self.manifest_text;
        options.deny = self.deny;
        options.allow = self.allow;
        options.stack_limit = self.stack_limit.unwrap_or(options.stack_limit);
        options.tighten = self.tighten;
        options.budget.max_vgprs = self.max_vgprs;
        options.budget.max_sgprs = self.max_sgprs;
        options.budget.max_scratch = self.max_scratch;
        options.budget.max_lds = self.max_lds;
        options.budget.max_spills = self.max_spills;
        options.budget.min_occupancy = self.min_occupancy;
        options
    }

    fn for_bytes(mut self, data: &[u8]) -> Self {
        if data.len() <= LARGEST_INPUT_FOR_ONE_THREAD {
            self.jobs.get_or_insert(1);
        }
        self
    }
}

#[pyfunction]
fn check(py: Python<'_>, input: &Bound<PyAny>, settings: Settings) -> PyResult<String> {
    inspect(py, input, settings, kdlink::bytes::check, kdlink::check)
}

#[pyfunction]
fn report(py: Python<'_>, input: &Bound<PyAny>, settings: Settings) -> PyResult<String> {
    inspect(py, input, settings, kdlink::bytes::report, kdlink::report)
}

#[pyfunction]
fn patch<'py>(
    py: Python<'py>,
    data: &[u8],
    settings: Settings,
) -> PyResult<(Bound<'py, PyBytes>, String)> {
    let (bytes, report) = run(py, settings.for_bytes(data), |options| {
        let patched = kdlink::bytes::patch(data, options)?;
        Ok((patched.bytes, to_json(&patched.report)))
    })?;
    Ok((PyBytes::new(py, &bytes), report))
}

/// Runs the `kdlink` program, which may end the process.
#[pyfunction]
fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| kdlink::cli::main(arguments))
}

/// `input` is `bytes` or a list of paths.
fn inspect(
    py: Python<'_>,
    input: &Bound<PyAny>,
    settings: Settings,
    of_bytes: fn(&[u8], &Options) -> Result<Report, Error>,
    of_paths: fn(&[PathBuf], &Options) -> Result<Report, Error>,
) -> PyResult<String> {
    if let Ok(bytes) = input.cast::<PyBytes>() {
        let data = bytes.as_bytes();
        run(py, settings.for_bytes(data), |options| {
            Ok(to_json(&of_bytes(data, options)?))
        })
    } else {
        let paths: Vec<PathBuf> = input.extract()?;
        run(py, settings, |options| {
            Ok(to_json(&of_paths(&paths, options)?))
        })
    }
}

/// Does `work` without the GIL, on threads that end with it.
///
/// A forked child inherits a lasting pool, such as rayon's global one, but none of its threads, and
/// would wait for them for ever. Python programs fork freely, so each call has a pool of its own.
fn run<T: Send>(
    py: Python<'_>,
    settings: Settings,
    work: impl FnOnce(&Options) -> Result<T, Error> + Send,
) -> PyResult<T> {
    // To rayon, 0 means a thread for each core.
    let threads = settings.jobs.unwrap_or(0);
    let options = settings.into_options();
    let outcome = py.detach(|| {
        ThreadPoolBuilder::new()
            .num_threads(threads)
            .stack_size(STACK_SIZE)
            .build_scoped(
                |thread| thread.run(),
                |pool| pool.install(|| work(&options)),
            )
    });
    outcome
        .map_err(|cause| exceptions::Error::new_err(format!("cannot start threads: {cause}")))?
        .map_err(|error| to_exception(py, error))
}

fn to_exception(py: Python<'_>, error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::File { .. } => exceptions::InputError::new_err(message),
        Error::Usage(_) => exceptions::UsageError::new_err(message),
        Error::DoesNotLink(_) => exceptions::DoesNotLinkError::new_err(message),
        Error::Rejected(report) => {
            let json = py.import("json");
            match json.and_then(|json| json.call_method1("loads", (to_json(&report),))) {
                Ok(report) => exceptions::RejectedError::new_err((report.unbind(),)),
                Err(failure) => failure,
            }
        }
        _ => exceptions::Error::new_err(message),
    }
}

fn to_json(report: &Report) -> String {
    serde_json::to_string(report).expect("a report has only strings as keys")
}
