//! Why assembly files could not be read as a program.

use std::fmt::Display;

#[derive(Debug)]
pub(crate) enum AssemblyError {
    /// `place` is a file, or a file and a line.
    Unreadable { place: String, cause: String },
    /// The files are sound by themselves, but a name is undefined or defined twice.
    DoesNotLink(String),
}

pub(super) type Result<T> = std::result::Result<T, AssemblyError>;

impl AssemblyError {
    pub(super) fn unreadable(place: impl Display, cause: impl Display) -> Self {
        Self::Unreadable {
            place: place.to_string(),
            cause: cause.to_string(),
        }
    }
}
