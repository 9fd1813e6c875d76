//! Link-time propagation of resource usage into AMD GPU kernel descriptors.

#![allow(dead_code, unused_imports)]

mod container;
mod elf;
mod facts;
mod graph;
mod isa;
mod names;
mod solve;
mod target;

#[cfg(test)]
#[path = "../tests/support/tools.rs"]
mod tools;
