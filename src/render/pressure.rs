//! Pressure listings.
