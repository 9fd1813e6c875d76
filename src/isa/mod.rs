//! Decodes machine code.
