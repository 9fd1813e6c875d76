//! The text of a file that a person or a shell may have saved.

use std::borrow::Cow;

/// UTF-8, unless a byte-order mark says UTF-16.
pub(crate) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}
