//! The options that commands share.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::audit::Rule;
use crate::input::Input;
pub use crate::program::Budget;
use crate::report::Gpu;

/// The options that commands share. Start from `Options::default()` and set fields.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// The path of a YAML manifest, which states what the code cannot show, such as recursion depths.
    pub manifest: Option<PathBuf>,
    /// The manifest as text, for a caller that has no file. Set at most one of this and `manifest`.
    pub manifest_text: Option<String>,
    /// The GPUs whose code is processed, such as `gfx90a` or `gfx90a:xnack+`. Empty means all.
    pub targets: Vec<String>,
    /// The kernels to select, each by symbol, demangled name or glob. Empty means all.
    pub kernels: Vec<String>,
    /// The bytes that the runtime gives a kernel with a dynamic stack.
    pub stack_limit: u32,
    /// The work-group size to assume when computing occupancy, unless the manifest gives the kernel a size.
    pub workgroup_size: Option<u32>,
    /// The bytes of launch-sized LDS to assume when computing occupancy, unless the manifest gives the kernel a size.
    pub dynamic_lds: Option<u32>,
    /// Whether `link` and `patch` also lower a kernel's registers and stack, if its and all callees' needs are exact.
    pub tighten: bool,
    /// Limits for every selected kernel, besides the manifest's.
    pub budget: Budget,
    /// The names of the rules whose findings are errors; `warnings` stands for every warning.
    pub deny: Vec<String>,
    /// The names of the rules whose findings are dropped, unless that would write a wrong descriptor.
    pub allow: Vec<String>,
    /// Called from any thread with the bytes of input done so far, and the bytes in all.
    pub progress: Option<Arc<dyn Fn(u64, u64) + Send + Sync>>,
    /// What the program has read from standard input, for the path `-`.
    pub(crate) piped: Option<Arc<Vec<u8>>>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            manifest: None,
            manifest_text: None,
            targets: Vec::new(),
            kernels: Vec::new(),
            stack_limit: 1024,
            workgroup_size: None,
            dynamic_lds: None,
            tighten: false,
            budget: Budget::default(),
            deny: Vec::new(),
            allow: Vec::new(),
            progress: None,
            piped: None,
        }
    }
}

impl Options {
    pub(crate) const STANDARD_INPUT: &str = "-";

    /// Adds a GPU to [`Options::targets`].
    #[must_use]
    pub fn with_target(mut self, gpu: Gpu) -> Self {
        self.targets.push(gpu.to_string());
        self
    }

    /// Adds a rule to [`Options::deny`].
    #[must_use]
    pub fn denying(mut self, rule: Rule) -> Self {
        self.deny.push(rule.name().to_owned());
        self
    }

    /// Adds a rule to [`Options::allow`].
    #[must_use]
    pub fn allowing(mut self, rule: Rule) -> Self {
        self.allow.push(rule.name().to_owned());
        self
    }

    pub(crate) fn input<'i>(&'i self, path: &'i Path) -> Input<'i> {
        match &self.piped {
            Some(bytes) if path.as_os_str() == Self::STANDARD_INPUT => Input::Piped(bytes),
            _ => Input::Path(path),
        }
    }

    pub(crate) fn inputs<'i>(&'i self, paths: &'i [impl AsRef<Path>]) -> Vec<Input<'i>> {
        paths.iter().map(|path| self.input(path.as_ref())).collect()
    }

    /// A copy without `tighten`, for a command that writes nothing and so judges descriptors as they are.
    pub(crate) fn for_reading(&self) -> Self {
        Self {
            tighten: false,
            ..self.clone()
        }
    }
}
