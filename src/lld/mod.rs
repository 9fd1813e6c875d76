//! Speaks to lld: reads its command line, finds and runs it, and reads its link map.
//!
//! | File | Job |
//! | --- | --- |
//! | `response_file`, `syntax`, `command_line` | From words to the files and options that matter |
//! | `destination` | Whether a link is for an AMD GPU |
//! | `inputs` | The copies of inputs that lld cannot take as they are |
//! | `split_lds` | The LDS variables that inputs cannot share |
//! | `runner` | Finding and running it |
//! | `diagnostics` | What it said |
//! | `map`, `lto` | Where it put each section, and what it compiled itself |

pub(crate) mod command_line;
pub(crate) mod destination;
pub(crate) mod diagnostics;
pub(crate) mod inputs;
pub(crate) mod lto;
pub(crate) mod map;
pub(crate) mod response_file;
pub(crate) mod runner;
pub(crate) mod split_lds;
pub(crate) mod syntax;

use crate::error::{Error, Result};
use crate::interrupt::ScratchFolder;

pub(crate) fn scratch_folder() -> Result<ScratchFolder> {
    let parent = std::env::temp_dir();
    ScratchFolder::within(&parent).map_err(Error::at(&parent))
}
