//! Link-time propagation of resource usage into AMD GPU kernel descriptors.

#![allow(dead_code, unused_imports)]

mod container;
mod isa;
mod target;

#[cfg(test)]
#[path = "../tests/support/tools.rs"]
mod tools;
