//! Where in a file something was found, for people and for file names.

use std::fmt;
use std::sync::Arc;

use crate::names::without_environment;

/// The path through nested containers from a file to one of its parts or entries. Empty for a bare code object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Origin {
    /// The enclosing archive members, outermost first.
    pub(crate) members: Vec<Arc<str>>,
    /// Which bundle or offload binary of the file or member, from 0.
    pub(crate) bundle: Option<usize>,
    /// The entry id, such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+`.
    pub(crate) id: Option<String>,
    /// The part's number in the file and the entry's in the part: names alone can repeat.
    pub(super) serial: (usize, usize),
}

/// Keeps a file name under the usual 255 bytes, with room for a prefix and an extension.
const NAME_PIECE: usize = 64;

impl Origin {
    /// Whether this is the file itself, and so displays as nothing.
    pub(crate) fn is_whole_file(&self) -> bool {
        self.members.is_empty() && self.bundle.is_none() && self.id.is_none()
    }

    /// Whether `inner` is this part or lies in it.
    pub(crate) fn holds(&self, inner: &Self) -> bool {
        inner.members.starts_with(&self.members)
            && (self.bundle.is_none() || self.bundle == inner.bundle)
            && (self.id.is_none() || self.id == inner.id)
    }

    /// The origin of `member` within the archive at `self`.
    pub(super) fn within(&self, member: &str) -> Self {
        let mut origin = self.clone();
        origin.members.push(member.into());
        origin
    }

    /// The target id that the entry id names, such as `gfx90a:xnack+`.
    pub(crate) fn target_id(&self) -> Option<&str> {
        target_id(self.id.as_deref()?)
    }

    /// The processor that the entry id names, such as `gfx90a`. With `None`, only the code object can tell.
    pub(crate) fn processor(&self) -> Option<&str> {
        self.target_id()?.split(':').next()
    }

    /// One path component without an extension, safe on any system and different for every
    /// entry of a file: `3.1-blur.o-gfx90a_xnack+`.
    pub(crate) fn file_name(&self) -> String {
        let (part, entry) = self.serial;
        let mut name = format!("{part}.{entry}");
        let member = self.members.last().map(|member| &**member);
        for piece in [member, self.target_id().or(self.id.as_deref())]
            .into_iter()
            .flatten()
        {
            let safe = |c: char| c.is_ascii_alphanumeric() || "+-.".contains(c);
            name.push('-');
            name.extend(
                piece
                    .chars()
                    .take(NAME_PIECE)
                    .map(|c| if safe(c) { c } else { '_' }),
            );
        }
        name.truncate(name.trim_end_matches('.').len());
        name
    }
}

pub(crate) fn target_id(id: &str) -> Option<&str> {
    // The id is kind-arch-vendor-os-environment-target. Every processor's name has a digit.
    let target = without_environment(id.splitn(5, '-').nth(4)?);
    target
        .contains(|c: char| c.is_ascii_digit())
        .then_some(target)
}

/// `member blur.o, bundle 0, hipv4-amdgcn-amd-amdhsa--gfx942`, with control characters escaped.
impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let members = self
            .members
            .iter()
            .map(|name| format!("member {}", name.escape_debug()));
        let bundle = self.bundle.map(|index| format!("bundle {index}"));
        let id = self.id.as_ref().map(|id| id.escape_debug().to_string());
        f.write_str(
            &members
                .chain(bundle)
                .chain(id)
                .collect::<Vec<_>>()
                .join(", "),
        )
    }
}
