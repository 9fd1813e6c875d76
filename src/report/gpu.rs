//! A GPU as the public API names it.

use std::fmt;
use std::str::FromStr;

use crate::target::Target;

/// A processor that kdlink knows, with any features: `"gfx90a:xnack+".parse()`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gpu(Target);

/// Why some text names no [`Gpu`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct UnknownGpu(String);

impl Gpu {
    /// The processor without its features, such as `gfx90a`.
    pub fn processor(self) -> &'static str {
        self.0.processor.name()
    }

    pub(crate) fn max_waves(self) -> u32 {
        self.0.max_waves()
    }
}

impl FromStr for Gpu {
    type Err = UnknownGpu;

    fn from_str(id: &str) -> Result<Self, UnknownGpu> {
        Target::parse(id)
            .map(Self)
            .map_err(|cause| UnknownGpu(cause.to_string()))
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
