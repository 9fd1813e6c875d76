//! Results go to stdout and everything else to stderr; the exit code says who is to blame.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use crate::render;
use crate::report::{Report, Unread};
use anstream::stream::{AsLockedWrite, RawStream};
use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};

use super::shared::TextOrJson;

const ERROR: Style = AnsiColor::Red.on_default().bold();
/// A library built for many targets can have hundreds of bitcode entries.
const SHOWN_SKIPPED: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Done = 0,
    ProgramWrong = 1,
    CouldNotWork = 2,
}

impl Status {
    pub fn wrong_if(wrong: bool) -> Self {
        if wrong {
            Self::ProgramWrong
        } else {
            Self::Done
        }
    }
}

pub fn exit_code(result: anyhow::Result<Status>) -> u8 {
    let status = result.unwrap_or_else(|error| {
        let ours = error.downcast_ref::<crate::Error>();
        complain(|out| match ours {
            Some(crate::Error::Rejected(report)) => render::diagnostics(report, false, out),
            _ => writeln!(out, "{ERROR}error{ERROR:#}: {error:#}"),
        });
        if ours.is_some_and(crate::Error::blames_program) {
            Status::ProgramWrong
        } else {
            Status::CouldNotWork
        }
    });
    status as u8
}

/// What a result is written as.
#[derive(Clone, Copy)]
pub enum Content {
    /// With styles, which are stripped unless a terminal shows them.
    Text,
    /// For another program. Stripping would be slow, and would drop a DEL from a name.
    Data,
}

impl From<TextOrJson> for Content {
    fn from(format: TextOrJson) -> Self {
        Self::text_if(format == TextOrJson::Text)
    }
}

impl Content {
    pub fn text_if(is_text: bool) -> Self {
        if is_text { Self::Text } else { Self::Data }
    }

    fn buffered(self, stream: impl RawStream + AsLockedWrite + 'static) -> Box<dyn Write> {
        fn buffer(stream: impl Write + 'static) -> Box<dyn Write> {
            Box::new(BufWriter::with_capacity(64 << 10, stream))
        }
        match (self, AutoStream::choice(&stream)) {
            (Self::Data, _) => buffer(stream),
            // The other way round, each piece between two styles would be a system call.
            (Self::Text, ColorChoice::Never) => Box::new(AutoStream::never(buffer(stream))),
            (Self::Text, choice) => buffer(AutoStream::new(stream, choice)),
        }
    }
}

/// Writes a result. A reader that has seen enough, such as `head`, is no error.
pub fn print(
    content: Content,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> anyhow::Result<()> {
    let mut out = content.buffered(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(anyhow::Error::new(error).context("cannot write the result"))
        }
        _ => Ok(()),
    }
}

/// `None` unless stdout is a terminal.
pub fn terminal_width() -> Option<usize> {
    let (_rows, columns) = console::Term::stdout().size_checked()?;
    Some(columns.into())
}

/// Writes diagnostics.
pub fn complain(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
    to_stderr(Content::Text, write);
}

/// If that fails there is nobody left to tell.
fn to_stderr(content: Content, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
    let _ = write(&mut content.buffered(io::stderr().lock()));
}

/// Says what was not read, and whether that fails the command.
pub fn unread(failures: &[Unread], skipped: &[Unread]) -> Status {
    complain(|out| {
        for Unread { path, message, .. } in skipped.iter().take(SHOWN_SKIPPED) {
            writeln!(out, "note: skipped {path}: {message}")?;
        }
        if skipped.len() > SHOWN_SKIPPED {
            writeln!(out, "note: skipped {} more", skipped.len() - SHOWN_SKIPPED)?;
        }
        failures
            .iter()
            .try_for_each(|Unread { path, message, .. }| {
                writeln!(out, "{ERROR}error{ERROR:#}: {path}: {message}")
            })
    });
    if failures.is_empty() {
        Status::Done
    } else {
        Status::CouldNotWork
    }
}

/// Where a command that writes a file shows its summary.
#[derive(Clone, Copy)]
pub enum Summary {
    ToStdout,
    /// The file itself goes to standard output.
    ToStderr,
}

impl Summary {
    /// Ask before writing, since a file that is replaced is no longer the one that stdout leads to.
    pub fn beside(output: &Path) -> Self {
        if is_stdout(output) {
            Self::ToStderr
        } else {
            Self::ToStdout
        }
    }

    pub fn print(
        self,
        content: Content,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        match self {
            Self::ToStdout => return print(content, write),
            Self::ToStderr => to_stderr(content, write),
        }
        Ok(())
    }
}

/// Shows what a command that writes a file has changed.
pub fn corrections(
    result: Result<Report, crate::Error>,
    format: TextOrJson,
    summary: Summary,
) -> anyhow::Result<Status> {
    if let (Err(crate::Error::Rejected(report)), TextOrJson::Json) = (&result, format) {
        summary.print(Content::Data, |out| render::json(report, out))?;
    }
    let report = result?;
    complain(|out| render::diagnostics(&report, false, out));
    let printed = summary.print(format.into(), |out| match format {
        TextOrJson::Text => render::changes(&report, out),
        TextOrJson::Json => render::json(&report, out),
    });
    // The file is written, and exit code 2 would say that it is not.
    if let Err(error) = printed {
        complain(|out| writeln!(out, "warning: {error:#}"));
    }
    Ok(unread(&report.failures, &report.skipped))
}

/// What goes to `/dev/null` is lost either way, so it does not count.
#[cfg(unix)]
fn is_stdout(path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    let stdout = identity("/dev/stdout".as_ref());
    stdout.is_some() && stdout == identity(path) && stdout != identity("/dev/null".as_ref())
}

#[cfg(not(unix))]
fn is_stdout(_: &Path) -> bool {
    false
}
