//! The place of a code object, for messages and reports.

use std::fmt;
use std::path::Path;

use crate::container::Origin;
use crate::report::Unread;

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Site {
    pub path: String,
    pub origin: Origin,
}

impl Site {
    pub fn new(path: &Path, origin: &Origin) -> Self {
        Self {
            path: path.display().to_string(),
            origin: origin.clone(),
        }
    }

    pub fn file(path: &str) -> Self {
        Self::new(Path::new(path), &Origin::default())
    }

    pub fn origin_text(&self) -> Option<String> {
        (!self.origin.is_whole_file()).then(|| self.origin.to_string())
    }

    pub fn unread(&self, why: &str) -> Unread {
        Unread {
            path: crate::names::printable(&self.to_string()).into_owned(),
            message: why.to_owned(),
        }
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.origin_text() {
            Some(origin) => write!(f, "{}, {origin}", self.path),
            None => f.write_str(&self.path),
        }
    }
}
