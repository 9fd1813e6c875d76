//! lld's command line: the files that kdlink must read, among options that it only passes on.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::error::Result;

#[derive(Clone, Debug)]
pub(super) enum Argument {
    Input {
        path: PathBuf,
        /// What messages call it.
        label: String,
    },
    Option(OsString),
    /// An option that hides what kdlink reads from lld's output, such as `-s` or another `-Map`.
    /// It is left out of the first run, and so forces a second.
    FinalOnly(OsString),
}

/// Everything but `-o`.
#[derive(Clone, Debug, Default)]
pub(super) struct CommandLine {
    pub arguments: Vec<Argument>,
}

impl CommandLine {
    pub fn from_options<const N: usize>(options: [&str; N]) -> Self {
        Self {
            arguments: options.map(|option| Argument::Option(option.into())).into(),
        }
    }

    pub fn extend(&mut self, arguments: &[OsString]) -> Result<()> {
        self.arguments
            .extend(arguments.iter().map(|argument| match argument.to_str() {
                Some("-s" | "--strip-all") => Argument::FinalOnly(argument.clone()),
                _ => Argument::Option(argument.clone()),
            }));
        Ok(())
    }
}
