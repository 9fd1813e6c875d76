//! How many more processes a command may run: those that `--offload-jobs` grants, or that make has free.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::PathBuf;

use jobserver::{Acquired, Client};

/// Permission to run one more process. If it holds a jobserver token, dropping it returns the token to make.
pub(super) struct Slot(
    #[expect(dead_code, reason = "it is held to be dropped")] pub Option<Acquired>,
);

pub(crate) struct Jobserver(Option<Client>);

impl Jobserver {
    /// Connects to the jobserver that `MAKEFLAGS` names. This briefly changes the environment, so the process must not
    /// have started a thread that reads it.
    pub fn find() -> Self {
        /// The `jobserver` crate takes an address only from the environment, and reads this variable first.
        const VARIABLE: &str = "CARGO_MAKEFLAGS";
        let Some(pipe) = pipe_of_make() else {
            return Self(None);
        };
        let before = std::env::var_os(VARIABLE);
        #[expect(unsafe_code)]
        // SAFETY: the caller ensures that no other thread reads the environment. Given a path, the client opens its own
        // file descriptors, and so takes over none that something else owns.
        Self(unsafe {
            std::env::set_var(
                VARIABLE,
                format!("--jobserver-auth=fifo:{}", pipe.display()),
            );
            let client = Client::from_env();
            match before {
                Some(value) => std::env::set_var(VARIABLE, value),
                None => std::env::remove_var(VARIABLE),
            }
            client
        })
    }

    /// Takes up to `wanted` process slots, but only those that are free now.
    pub(super) fn slots(&self, wanted: usize, arguments: &[OsString]) -> Vec<Slot> {
        let mut counts = arguments
            .iter()
            .filter_map(|word| word.to_str()?.strip_prefix("--offload-jobs="));
        let granted = counts
            .next_back()
            .and_then(|count| count.parse().ok())
            .unwrap_or(1);
        let of_make = std::iter::from_fn(|| self.0.as_ref()?.try_acquire().ok()?.map(Some));
        (1..granted)
            .map(|_: usize| None)
            .chain(of_make)
            .take(wanted)
            .map(Slot)
            .collect()
    }
}

/// The path of make's jobserver pipe. Before 4.4, make names two file descriptors but closes them for non-recursive
/// recipes, which may reuse the numbers. So this assumes that the nearest ancestor named `make` or `gmake` owns them,
/// and accepts them only if both are the same pipe there. For example, `3,4` gives `/proc/MAKE_PID/fd/3`.
fn pipe_of_make() -> Option<PathBuf> {
    let flags = std::env::var("MAKEFLAGS").ok()?;
    let address = flags
        .rsplit_once("--jobserver-auth=")?
        .1
        .split(' ')
        .next()?;
    let identity = |path: &PathBuf| {
        Some(
            path.metadata()
                .ok()
                .filter(|it| it.file_type().is_fifo())?
                .ino(),
        )
    };
    if let Some(path) = address.strip_prefix("fifo:") {
        return Some(path.into()).filter(|path| identity(path).is_some());
    }
    let status = |process: u32, key: &str| {
        let text = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        Some(
            text.lines()
                .find_map(|line| line.strip_prefix(key))?
                .trim()
                .to_owned(),
        )
    };
    let mut ancestors = std::iter::successors(Some(std::process::id()), |&child| {
        status(child, "PPid:")?.parse().ok()
    });
    let make = ancestors.find(|&process| {
        status(process, "Name:").is_some_and(|name| name == "make" || name == "gmake")
    })?;
    let (read, write) = address.split_once(',')?;
    let [read, write] =
        [read, write].map(|number| PathBuf::from(format!("/proc/{make}/fd/{number}")));
    (identity(&read)? == identity(&write)?).then_some(read)
}
