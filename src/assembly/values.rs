//! The values of a program's symbols as a list, with each name once.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::Listing;

#[derive(Default)]
pub(crate) struct Values<'a> {
    assigned: Vec<(&'a str, i64)>,
    /// The index in `assigned` of each file's first value, up to the last file that has any.
    starts: Vec<usize>,
}

#[derive(Clone, Copy)]
enum Listed {
    No,
    ByName,
    /// Listed once for each file, because the files give the name different values.
    ByFileAndName,
}

impl<'a> Values<'a> {
    /// Records a value that `file` assigns to `name`. The files must come in order.
    pub fn push(&mut self, file: usize, name: &'a str, value: i64) {
        self.starts.resize(file + 1, self.assigned.len());
        self.assigned.push((name, value));
    }

    /// Each name with the last value that its file gives it.
    pub fn list(mut self, files: &[&Listing]) -> Vec<(String, i64)> {
        let mut listed = vec![Listed::ByName; self.assigned.len()];
        // Sorting by hash brings equal names together in a fraction of the memory that a map takes.
        let hashes = self
            .assigned
            .iter()
            .map(|(name, _)| FxBuildHasher.hash_one(name) as u32);
        let mut order = Vec::from_iter(hashes.zip(0u32..));
        order.sort_unstable();
        for same_hash in order
            .chunk_by(|a, b| a.0 == b.0)
            .filter(|same| same.len() > 1)
        {
            let mut named = Vec::from_iter(
                same_hash
                    .iter()
                    .map(|&(_, at)| (self.assigned[at as usize].0, at as usize)),
            );
            named.sort_unstable();
            for namesakes in named.chunk_by(|a, b| a.0 == b.0) {
                self.choose(namesakes.iter().map(|&(_, index)| index), &mut listed);
            }
        }
        drop(order);
        let entry = |(index, &(name, value)): (usize, &(&str, i64))| match listed[index] {
            Listed::No => None,
            Listed::ByName => Some((name.to_owned(), value)),
            Listed::ByFileAndName => Some((
                format!("{}:{name}", files[self.file_of(index)].source.name),
                value,
            )),
        };
        self.assigned.iter().enumerate().filter_map(entry).collect()
    }

    fn file_of(&self, index: usize) -> usize {
        self.starts.partition_point(|&start| start <= index) - 1
    }

    /// Chooses which assignments of one name to list: one for each file if the files' final values differ, and
    /// otherwise only the first. A listed assignment takes its file's final value.
    fn choose(&mut self, namesakes: impl Iterator<Item = usize>, listed: &mut [Listed]) {
        let mut of_files: Vec<usize> = Vec::new();
        for index in namesakes {
            listed[index] = Listed::No;
            match of_files.last() {
                Some(&first) if self.file_of(first) == self.file_of(index) => {
                    self.assigned[first].1 = self.assigned[index].1
                }
                _ => of_files.push(index),
            }
        }
        let value = |index: usize| self.assigned[index].1;
        if of_files
            .windows(2)
            .any(|pair| value(pair[0]) != value(pair[1]))
        {
            of_files
                .into_iter()
                .for_each(|index| listed[index] = Listed::ByFileAndName);
        } else if let Some(&first) = of_files.first() {
            listed[first] = Listed::ByName;
        }
    }
}
