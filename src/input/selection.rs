//! Which GPUs a command is about, and which of its inputs belong together.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Site;
use crate::error::{Error, Result};
use crate::names;
use crate::target::Target;

/// The `--target` filters, and which targets they have accepted or rejected so far.
pub(crate) struct Selection<'s> {
    pub filters: &'s [String],
    has_matched: AtomicBool,
    declined: Declined,
    /// Restricts a second walk over self-contained programs: only the parts that contain these sites are opened.
    pub places: Option<Vec<Site>>,
}

/// The names that a filter turned down, for the message if it accepts none.
#[derive(Default)]
pub(crate) struct Declined(Mutex<BTreeSet<String>>);

impl<'s> Selection<'s> {
    pub fn new(filters: &'s [String]) -> Result<Self> {
        for filter in filters {
            Target::parse(filter).map_err(|cause| Error::Usage(format!("--target: {cause}")))?;
        }
        Ok(Self {
            filters,
            has_matched: filters.is_empty().into(),
            declined: Declined::default(),
            places: None,
        })
    }

    pub fn is_everything(&self) -> bool {
        self.filters.is_empty()
    }

    pub fn wants(&self, target: Target) -> bool {
        let wanted =
            self.is_everything() || self.filters.iter().any(|filter| target.matches(filter));
        if wanted {
            self.has_matched.store(true, Relaxed);
        } else {
            self.declined.add(&target.to_string());
        }
        wanted
    }

    /// Whether an entry whose id names `processor` can be passed over unread.
    fn rules_out(&self, processor: &str) -> bool {
        let names_it = |filter: &String| {
            Target::parse(filter).is_ok_and(|target| target.processor.name() == processor)
        };
        let ruled_out = !self.is_everything() && !self.filters.iter().any(names_it);
        if ruled_out {
            self.declined.add(processor);
        }
        ruled_out
    }

    /// Whether what lies at `site` can be passed over unread.
    pub fn passes_over(&self, site: &Site) -> bool {
        let holds = |place: &Site| place.path == site.path && site.origin.holds(&place.origin);
        site.origin
            .processor()
            .is_some_and(|name| self.rules_out(name))
            || self
                .places
                .as_ref()
                .is_some_and(|places| !places.iter().any(holds))
    }

    pub fn require_a_match(&self) -> Result<()> {
        if self.has_matched.load(Relaxed) {
            return Ok(());
        }
        Err(Error::Usage(format!(
            "there is no code for {}; the input has {}",
            self.filters.join(" or "),
            names::printable(&self.declined.names().join(", "))
        )))
    }
}

impl Declined {
    pub fn add(&self, name: &str) {
        if let Ok(mut names) = self.0.lock() {
            names.insert(name.to_owned());
        }
    }

    pub fn names(&self) -> Vec<String> {
        self.0
            .lock()
            .map_or(Vec::new(), |names| names.iter().cloned().collect())
    }
}

/// Puts each item in the first group whose target it can `merge` with, and narrows that target.
pub(crate) fn by_target<K: Copy, T>(
    items: impl IntoIterator<Item = (K, T)>,
    merge: impl Fn(K, K) -> Option<K>,
) -> Vec<(K, Vec<T>)> {
    let mut groups: Vec<(K, Vec<T>)> = Vec::new();
    for (target, item) in items {
        match groups
            .iter_mut()
            .find_map(|group| Some((merge(group.0, target)?, group)))
        {
            Some((merged, (so_far, members))) => {
                *so_far = merged;
                members.push(item);
            }
            None => groups.push((target, vec![item])),
        }
    }
    groups
}
