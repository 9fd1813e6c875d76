//! One table row per GPU.
