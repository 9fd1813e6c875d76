//! Tests of machine_code.
