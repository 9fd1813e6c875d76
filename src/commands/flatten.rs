//! `flatten`.
