//! Intercepts the lld that `clang-linker-wrapper` runs through its own clang.
//!
//! That clang searches `COMPILER_PATH` first, whatever the triple and the wrapper's version. There `ld.lld` is a
//! symlink to kdlink: the *stand-in*. It sends its arguments over a socket to the kdlink that started the wrapper, and
//! exits with the code that it gets back. So every GPU is linked in one process, with one manifest.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use crate::lld::response_file::os_string;

const SOCKET: &str = "kdlink-socket";

pub(super) struct StandIn {
    folder: PathBuf,
    listener: UnixListener,
}

impl StandIn {
    /// Sets up the stand-in for lld. `None` if no `kdlink` executable is found, or a symlink or the socket fails.
    pub fn new(scratch: &Path) -> Option<Self> {
        // Under Python, the current executable is the interpreter, so look for `kdlink` on `PATH` instead.
        let is_python = |path: &PathBuf| {
            path.file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(b"python"))
        };
        let own = std::env::current_exe().ok().filter(|path| !is_python(path));
        let own = own.or_else(|| which::which("kdlink").ok())?;
        let folder = tempfile::tempdir_in(scratch).ok()?.keep();
        for name in ["ld.lld", "lld"] {
            std::os::unix::fs::symlink(&own, folder.join(name)).ok()?;
        }
        let listener = at_socket(&folder, UnixListener::bind).ok()?;
        Some(Self { folder, listener })
    }

    /// The wrapper's `COMPILER_PATH`.
    pub fn search_path(&self) -> OsString {
        let others =
            std::env::var_os("COMPILER_PATH").map(|path| OsString::from_iter([":".into(), path]));
        OsString::from_iter([self.folder.clone().into(), others.unwrap_or_default()])
    }

    /// Runs `wrapper`, and meanwhile calls `link` with the arguments of each run of the stand-in.
    pub fn serve<T>(
        &self,
        link: impl Fn(&[OsString]) -> u8 + Sync,
        wrapper: impl FnOnce() -> T,
    ) -> T {
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while let Some((mut stream, arguments)) = self.next_request() {
                    let link = &link;
                    // A write error is ignored: a stand-in that has exited needs no answer.
                    scope.spawn(move || stream.write_all(&[link(&arguments)]));
                }
            });
            let result = wrapper();
            // An empty request ends the loop.
            let _ = at_socket(&self.folder, UnixStream::connect);
            result
        })
    }

    fn next_request(&self) -> Option<(UnixStream, Vec<OsString>)> {
        let (mut stream, _) = self.listener.accept().ok()?;
        let mut request = Vec::new();
        stream.read_to_end(&mut request).ok()?;
        let words = request.strip_suffix(b"\0")?.split(|&byte| byte == 0);
        Some((stream, words.map(os_string).collect()))
    }
}

/// Sends the arguments to the parent kdlink and returns the exit code. `None` unless this process is a stand-in.
pub(crate) fn forward(arguments: &[OsString]) -> Option<io::Result<u8>> {
    let (program, arguments) = arguments.split_first()?;
    let folder = Path::new(program)
        .parent()
        .filter(|folder| folder.join(SOCKET).exists())?;
    Some(
        at_socket(folder, UnixStream::connect).and_then(|mut stream| {
            for word in arguments {
                stream.write_all(&[word.as_encoded_bytes(), b"\0"].concat())?;
            }
            stream.shutdown(Shutdown::Write)?;
            let mut code = [0];
            stream.read_exact(&mut code).map(|()| code[0])
        }),
    )
}

/// A socket's path is limited to about 100 bytes, so the folder is named through its file descriptor.
fn at_socket<T>(folder: &Path, open: impl FnOnce(String) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(folder)?;
    open(format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd()))
}
