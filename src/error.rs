//! Why a command did not succeed.

use std::fmt::Display;
use std::path::Path;

use crate::assembly::AssemblyError;
use crate::image::ObjectError;
use crate::manifest::ManifestError;
use crate::report::Report;

/// Why a command did not succeed. No output file was created or changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file is unreadable, damaged or unsupported, or cannot be written.
    #[error("{path}: {cause}")]
    #[non_exhaustive]
    File {
        /// The file, and the way to the part of it that is meant.
        path: String,
        /// What is wrong with it.
        cause: String,
    },
    /// The options make no sense, or select nothing.
    #[error("{0}")]
    Usage(String),
    /// lld was not found, or could not be run.
    #[error("{0}")]
    Linker(String),
    /// The inputs do not link.
    #[error("{0}")]
    DoesNotLink(String),
    /// No descriptor can make the program right. The report's findings say why.
    #[error("the program has errors")]
    Rejected(Box<Report>),
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Whether the program is wrong (exit code 1), rather than kdlink unable to work (2).
    pub fn blames_program(&self) -> bool {
        matches!(self, Self::DoesNotLink(_) | Self::Rejected(_))
    }

    pub(crate) fn file(path: impl Display, cause: impl Display) -> Self {
        Self::File {
            path: crate::names::printable(&path.to_string()).into_owned(),
            cause: cause.to_string(),
        }
    }

    /// For `map_err`.
    pub(crate) fn at<E: Display>(path: &Path) -> impl Fn(E) -> Self {
        |cause| Self::file(path.display(), cause)
    }

    /// For `map_err`.
    pub(crate) fn in_manifest(path: &str) -> impl Fn(ManifestError) -> Self {
        move |error| Self::file(format_args!("{path}:{}", error.line), error.message)
    }

    /// Names the object if the damage is in one, and otherwise `whole`.
    pub(crate) fn in_objects(error: ObjectError, whole: impl Display) -> Self {
        Self::file(
            error.object.unwrap_or_else(|| whole.to_string()),
            error.cause,
        )
    }
}

impl From<AssemblyError> for Error {
    fn from(error: AssemblyError) -> Self {
        match error {
            AssemblyError::Unreadable { place, cause } => Self::file(place, cause),
            AssemblyError::DoesNotLink(message) => Self::DoesNotLink(message),
        }
    }
}
