//! Tests of pressure.
