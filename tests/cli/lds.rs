//! Tests of lds.
