//! The options that commands share.

use std::path::PathBuf;
use std::sync::Arc;

/// The options that commands share. Start from `Options::default()` and set fields.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// A YAML manifest with what no tool can know.
    pub manifest: Option<PathBuf>,
    /// Only code for these GPUs, such as `gfx90a` or `gfx90a:xnack+`. Empty means all.
    pub targets: Vec<String>,
    /// Only these kernels, each a symbol, a demangled name or a glob. Empty means all.
    pub kernels: Vec<String>,
    /// The bytes that the runtime gives a kernel with a dynamic stack.
    pub stack_limit: u32,
    /// Whether `link` and `patch` also lower figures, where every fact below a kernel is exact.
    pub tighten: bool,
    /// Called from any thread with the bytes of input done so far, and the bytes in all.
    pub progress: Option<Arc<dyn Fn(u64, u64) + Send + Sync>>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            manifest: None,
            targets: Vec::new(),
            kernels: Vec::new(),
            stack_limit: 1024,
            tighten: false,
            progress: None,
        }
    }
}

impl Options {
    /// For a command that writes nothing, and so judges descriptors as they are.
    pub(super) fn for_reading(&self) -> Self {
        Self {
            tighten: false,
            ..self.clone()
        }
    }
}
