//! Flattened symbols.
