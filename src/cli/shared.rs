//! The flags that commands share, in three sets, each of which includes the one before.

use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use crate::{Budget, Options};
use anyhow::Context;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches, ValueEnum};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const GUARDS: &str = "Rules and budgets";

// For a command that is told its kernel or function.
#[derive(Args)]
pub struct Reading {
    /// A YAML manifest with what no tool can know
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,
    /// Only code for this GPU, such as gfx942 or gfx90a:xnack+ (repeatable)
    #[arg(long, value_name = "GPU")]
    target: Vec<String>,
    /// The threads in a work-group at launch, for occupancy
    #[arg(long, value_name = "THREADS", value_parser = clap::value_parser!(u32).range(1..=1024))]
    workgroup_size: Option<u32>,
    /// The LDS that a launch adds for each work-group, for occupancy
    #[arg(long, value_name = "BYTES")]
    dynamic_lds: Option<u32>,
}

// For a command that audits nothing.
#[derive(Args)]
pub struct SelectionFlags {
    #[command(flatten)]
    reading: Reading,
    /// Only the kernels that match this name or glob (repeatable)
    #[arg(long, value_name = "GLOB")]
    kernel: Vec<String>,
}

#[derive(Args)]
pub struct Shared {
    #[command(flatten)]
    selection: SelectionFlags,
    #[command(flatten)]
    guards: Guards,
}

// The part of `Shared` that says what fails a command.
#[derive(Args)]
pub struct Guards {
    /// Make this rule's findings errors; `warnings` stands for every warning
    #[arg(long, value_name = "RULE", value_delimiter = ',', help_heading = GUARDS)]
    deny: Vec<String>,
    /// Drop this rule's findings, and write a kernel that it would refuse for a doubt
    #[arg(long, value_name = "RULE", value_delimiter = ',', help_heading = GUARDS)]
    allow: Vec<String>,
    /// The bytes that the runtime gives a kernel with a dynamic stack
    #[arg(long, value_name = "BYTES", default_value_t = Options::default().stack_limit, help_heading = GUARDS)]
    stack_limit: u32,
    #[command(flatten)]
    budget: BudgetFlags,
}

/// A flag for each of [`Budget::KEYS`].
#[derive(Default)]
struct BudgetFlags(Budget);

impl Args for BudgetFlags {
    fn augment_args(command: Command) -> Command {
        command.args(Budget::KEYS.iter().map(|key| {
            Arg::new(key.name)
                .long(key.flag)
                .value_name(key.value_name)
                .value_parser(clap::value_parser!(u32))
                .help(key.help)
                .help_heading(GUARDS)
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for BudgetFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Self::default();
        flags.update_from_arg_matches(matches).map(|()| flags)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for key in Budget::KEYS {
            *(key.limit_in)(&mut self.0) = matches.get_one(key.name).copied();
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum TextOrJson {
    #[default]
    Text,
    Json,
}

/// The name is the last of the words. They are one list for clap, so that flags may stand anywhere among them.
pub fn files_and_name<'w>(
    words: &'w [PathBuf],
    what: &str,
) -> anyhow::Result<(&'w [PathBuf], String)> {
    match words {
        [files @ .., name] if !files.is_empty() => Ok((files, name.to_string_lossy().into_owned())),
        _ => anyhow::bail!("name a file, and then a {what} in it"),
    }
}

impl Reading {
    /// The progress bar, which shows only on a terminal, lasts as long as the options do.
    pub fn into_options(self) -> Options {
        /// Less input than this is done before a bar could be read.
        const WORTH_A_BAR: u64 = 20 << 20;
        // The bar's library is built without optimisation, so it runs only where the bar shows.
        let bar = LazyLock::new(|| {
            let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}");
            ProgressBar::no_length()
                .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
                .with_finish(ProgressFinish::AndClear)
        });
        let on_terminal = io::stderr().is_terminal();
        let show = move |done, total| {
            if on_terminal && total > WORTH_A_BAR {
                bar.set_length(total);
                bar.set_position(done);
            }
        };
        Options {
            manifest: self.manifest,
            targets: self.target,
            workgroup_size: self.workgroup_size,
            dynamic_lds: self.dynamic_lds,
            progress: Some(Arc::new(show)),
            ..Options::default()
        }
    }
}

impl SelectionFlags {
    pub fn into_options(self) -> Options {
        let mut options = self.reading.into_options();
        options.kernels = self.kernel;
        options
    }
}

impl Shared {
    pub fn into_options(self) -> Options {
        self.guards.add_to(self.selection.into_options())
    }
}

impl Guards {
    pub fn add_to(self, mut options: Options) -> Options {
        options.deny = self.deny;
        options.allow = self.allow;
        options.stack_limit = self.stack_limit;
        options.budget = self.budget.0;
        options
    }
}

/// Reads standard input if one of `inputs` is `-`. Commands may pass over their inputs more than once.
pub fn with_piped<'p>(
    mut options: Options,
    inputs: impl IntoIterator<Item = &'p PathBuf>,
) -> anyhow::Result<Options> {
    /// All of it is held in memory.
    const MOST_GIB: u64 = 4;
    let is_piped = |path: &&PathBuf| path.as_os_str() == Options::STANDARD_INPUT;
    match inputs.into_iter().filter(is_piped).count() {
        0 => return Ok(options),
        1 => {}
        _ => anyhow::bail!("`-` stands for standard input, which can be read only once"),
    }
    let mut bytes = Vec::new();
    let mut piped = io::stdin().lock().take((MOST_GIB << 30) + 1);
    piped
        .read_to_end(&mut bytes)
        .context("cannot read standard input")?;
    anyhow::ensure!(
        piped.limit() > 0,
        "standard input is past the limit of {MOST_GIB} GiB; save it to a file"
    );
    anyhow::ensure!(!bytes.is_empty(), "standard input is empty");
    options.piped = Some(Arc::new(bytes));
    Ok(options)
}
