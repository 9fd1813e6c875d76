//! The results of a walk, and what it could not or did not read.

use crate::error::{Error, Result};
use crate::report::{CodeObject, Report, Unread};

pub(crate) struct Gathered<T> {
    pub results: Vec<T>,
    pub failures: Vec<Error>,
    pub skipped: Vec<Unread>,
}

impl<T> Default for Gathered<T> {
    fn default() -> Self {
        Self {
            results: Vec::new(),
            failures: Vec::new(),
            skipped: Vec::new(),
        }
    }
}

impl<T> From<Result<Option<T>>> for Gathered<T> {
    fn from(result: Result<Option<T>>) -> Self {
        let mut gathered = Self::default();
        gathered.push(result);
        gathered
    }
}

impl<T> Gathered<T> {
    pub fn push(&mut self, result: Result<Option<T>>) {
        match result {
            Ok(found) => self.results.extend(found),
            Err(error) => self.failures.push(error),
        }
    }

    pub fn extend(&mut self, other: Self) {
        self.results.extend(other.results);
        self.failures.extend(other.failures);
        self.skipped.extend(other.skipped);
    }

    pub fn is_empty(&self) -> bool {
        self.results.is_empty() && self.failures.is_empty() && self.skipped.is_empty()
    }

    /// Turns a walk with no results into an error if it had exactly one failure, or no failure but a skipped input.
    pub fn into_result(mut self) -> Result<Self> {
        match (
            self.results.len(),
            self.failures.len(),
            self.skipped.first(),
        ) {
            (0, 1, _) => Err(self.failures.remove(0)),
            (0, 0, Some(only)) => Err(Error::file(&only.path, format!("this is {}", only.message))),
            _ => Ok(self),
        }
    }

    pub fn skipping(unread: Unread) -> Self {
        Self {
            skipped: vec![unread],
            ..Self::default()
        }
    }

    /// Fails on any failure, for commands that cannot work on only a part of their input.
    pub fn all_or_first_failure(mut self) -> Result<Self> {
        if self.failures.is_empty() {
            Ok(self)
        } else {
            Err(self.failures.remove(0))
        }
    }

    pub fn unread_failures(&self) -> Vec<Unread> {
        let unread = |error: &Error| match error {
            Error::File { path, cause } => Unread {
                path: path.clone(),
                message: cause.clone(),
            },
            other => Unread {
                path: String::new(),
                message: other.to_string(),
            },
        };
        self.failures.iter().map(unread).collect()
    }
}

impl From<Gathered<CodeObject>> for Report {
    fn from(gathered: Gathered<CodeObject>) -> Self {
        Self {
            failures: gathered.unread_failures(),
            code_objects: gathered.results,
            skipped: gathered.skipped,
            ..Self::default()
        }
    }
}
