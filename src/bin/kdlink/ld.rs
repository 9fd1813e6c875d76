//! `kdlink ld`.

use crate::output::Status;

#[derive(clap::Args)]
pub struct Arguments {}

pub fn run(_arguments: Arguments) -> anyhow::Result<Status> {
    anyhow::bail!("not built")
}
