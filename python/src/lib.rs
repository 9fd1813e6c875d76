//! `kdlink._native`, which the Python package wraps.
//!
//! The Python half turns options into the command's flags, and documents them. This half runs kdlink
//! without the GIL, and hands a report back as JSON, so that it is the command's report exactly.

use std::ffi::OsString;
use std::path::PathBuf;

use kdlink::cli::Request;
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

#[pyfunction]
fn check(py: Python<'_>, input: &Bound<PyAny>, flags: Vec<OsString>) -> PyResult<String> {
    inspect(py, input, flags, kdlink::bytes::check, kdlink::check)
}

#[pyfunction]
fn report(py: Python<'_>, input: &Bound<PyAny>, flags: Vec<OsString>) -> PyResult<String> {
    inspect(py, input, flags, kdlink::bytes::report, kdlink::report)
}

#[pyfunction]
fn patch<'py>(
    py: Python<'py>,
    data: &[u8],
    flags: Vec<OsString>,
) -> PyResult<(Bound<'py, PyBytes>, String)> {
    let (bytes, report) = run(py, flags, Some(data), |request| {
        let patched = kdlink::bytes::patch(data, &request.options)?;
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
    flags: Vec<OsString>,
    of_bytes: fn(&[u8], &Options) -> Result<Report, Error>,
    of_paths: fn(&[PathBuf], &Options) -> Result<Report, Error>,
) -> PyResult<String> {
    if let Ok(bytes) = input.cast::<PyBytes>() {
        let data = bytes.as_bytes();
        run(py, flags, Some(data), |request| {
            Ok(to_json(
                &request.inspect(&[], |options| of_bytes(data, options))?,
            ))
        })
    } else {
        let paths: Vec<PathBuf> = input.extract()?;
        run(py, flags, None, |request| {
            Ok(to_json(
                &request.inspect(&paths, |options| of_paths(&paths, options))?,
            ))
        })
    }
}

/// Does `work` without the GIL, on threads that end with it.
///
/// A forked child inherits a lasting pool, such as rayon's global one, but none of its threads, and
/// would wait for them for ever. Python programs fork freely, so each call has a pool of its own.
fn run<T: Send>(
    py: Python<'_>,
    flags: Vec<OsString>,
    data: Option<&[u8]>,
    work: impl FnOnce(&Request) -> Result<T, Error> + Send,
) -> PyResult<T> {
    let request = Request::parse(flags).map_err(|error| to_exception(py, error))?;
    let is_small = data.is_some_and(|data| data.len() <= LARGEST_INPUT_FOR_ONE_THREAD);
    // To rayon, 0 means a thread for each core.
    let threads = request
        .jobs
        .map_or(is_small.into(), |jobs| jobs.get().into());
    let outcome = py.detach(|| {
        ThreadPoolBuilder::new()
            .num_threads(threads)
            .stack_size(STACK_SIZE)
            .build_scoped(
                |thread| thread.run(),
                |pool| pool.install(|| work(&request)),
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
