//! The flags that commands share.

use std::path::PathBuf;
use std::sync::Arc;

use clap::{Args, ValueEnum};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use kdlink::Options;

#[derive(Args)]
pub struct Shared {
    /// A YAML manifest with what no tool can know
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,
    /// Only code for this GPU, such as gfx942 or gfx90a:xnack+ (repeatable)
    #[arg(long, value_name = "GPU")]
    target: Vec<String>,
    /// Only the kernels that match this name or glob (repeatable)
    #[arg(long, value_name = "GLOB")]
    kernel: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum TextOrJson {
    #[default]
    Text,
    Json,
}

impl Shared {
    /// The progress bar, which shows only on a terminal, lasts as long as the options do.
    pub fn into_options(self) -> Options {
        /// Less input than this is done before a bar could be read.
        const WORTH_A_BAR: u64 = 20 << 20;
        let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}");
        let bar = ProgressBar::no_length()
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
            .with_finish(ProgressFinish::AndClear);
        let mut options = Options::default();
        options.manifest = self.manifest;
        options.targets = self.target;
        options.kernels = self.kernel;
        options.progress = Some(Arc::new(move |done, total| {
            if total > WORTH_A_BAR {
                bar.set_length(total);
                bar.set_position(done);
            }
        }));
        options
    }
}
