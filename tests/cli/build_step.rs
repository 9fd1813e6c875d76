//! Tests of build_step.
