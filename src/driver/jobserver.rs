//! GNU make's jobserver: a pipe with one byte for each free slot. Whoever reads a byte may run one
//! more job, and writes the byte back afterwards.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

use rustix::fs::OFlags;

/// How far up make is looked for. A shell or two and a wrapper may stand between.
const ANCESTORS: usize = 6;

pub(crate) struct Jobserver(File);

/// The leave to run one more job, for as long as this lives.
pub(crate) struct Slot<'j> {
    pipe: &'j File,
    token: u8,
}

impl Jobserver {
    /// The one that `MAKEFLAGS` names, if it can be opened.
    pub fn find() -> Option<Self> {
        let flags = std::env::var("MAKEFLAGS").ok()?;
        let address = flags
            .rsplit_once("--jobserver-auth=")?
            .1
            .split(' ')
            .next()?;
        let path = match address.strip_prefix("fifo:") {
            Some(path) => path.into(),
            None => inherited_pipe(address.split_once(',')?)?,
        };
        let pipe = File::options()
            .read(true)
            .write(true)
            .custom_flags(OFlags::NONBLOCK.bits() as i32)
            .open(path)
            .ok()?;
        pipe.metadata()
            .ok()?
            .file_type()
            .is_fifo()
            .then_some(Self(pipe))
    }

    /// A slot that is free now. It never waits for one.
    pub fn free_slot(&self) -> Option<Slot<'_>> {
        let mut token = [0];
        (&self.0).read_exact(&mut token).ok()?;
        Some(Slot {
            pipe: &self.0,
            token: token[0],
        })
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        // This process holds the pipe open for reading, and has just made room in it.
        let _ = self.pipe.write_all(&[self.token]);
    }
}

/// Before 4.4, make names two descriptors, and closes them for every recipe that is not itself a
/// make. So they are looked for in this process and those above it. Both must be ends of one pipe.
fn inherited_pipe((read, write): (&str, &str)) -> Option<PathBuf> {
    let parent = |process: &u32| {
        let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        status
            .lines()
            .find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
    };
    let (read, write): (u32, u32) = (read.parse().ok()?, write.parse().ok()?);
    let mut processes = std::iter::successors(Some(std::process::id()), parent).take(ANCESTORS);
    processes.find_map(|process| {
        let path = |descriptor| PathBuf::from(format!("/proc/{process}/fd/{descriptor}"));
        let pipe = |descriptor| {
            Some(
                path(descriptor)
                    .metadata()
                    .ok()
                    .filter(|found| found.file_type().is_fifo())?
                    .ino(),
            )
        };
        (pipe(read)? == pipe(write)?).then(|| path(read))
    })
}
