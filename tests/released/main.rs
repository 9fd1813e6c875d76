//! What was written against commit f138e24, or stored by it, still works.

mod program;
mod stored;
