//! Finds the code objects in a file and puts changed ones back.
//!
//! GPU code travels inside other things: archives hold host objects, whose sections hold
//! bundles, which may be compressed and hold one code object per target. Reading has two
//! levels, so that a caller can work in parallel and hold only what is in flight:
//!
//! 1. [`parts`] walks the headers and lists the independent [`Part`]s of a file.
//! 2. [`Part::open`] decompresses one, and [`Opened::entries`] gives what is in it.
//!
//! A member of a wheel or a kpack archive is a file of its own: [`Part::unpack`] gives its bytes, and
//! [`parts_within`] its parts.
//!
//! Writing retraces those steps. [`Opened::replace`] turns new code objects into [`Edit`]s, [`finish`] adds those that
//! the archives around them need, and [`pieces`] yields the new file without ever holding it.
//!
//! Nothing here does I/O or looks inside a code object.

mod archive;
mod bundle;
mod compressed;
mod edit;
mod embedded;
mod error;
mod fields;
#[cfg(any(test, fuzzing))]
mod fuzzing;
mod host;
mod kind;
mod kpack;
mod limits;
mod offload;
mod origin;
mod packed;
mod part;
mod table;
#[cfg(test)]
mod tests;
mod walk;
mod zip;

pub(crate) use archive::{archive_members, finish, write_archive};
pub(crate) use bundle::write_bundle;
pub(crate) use edit::{Edit, pieces};
pub(crate) use error::ContainerError;
#[cfg(any(test, fuzzing))]
pub(crate) use fuzzing::fuzz;
pub(crate) use kind::{Content, Kind, identify};
pub(crate) use kpack::KpackReference;
pub(crate) use origin::Origin;
#[cfg(all(feature = "cli", unix))]
pub(crate) use origin::target_id;
pub(crate) use part::{Opened, Part};
pub(crate) use walk::{parts, parts_within};

type Result<T> = std::result::Result<T, ContainerError>;
