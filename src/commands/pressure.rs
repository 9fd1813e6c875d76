//! `pressure`.
