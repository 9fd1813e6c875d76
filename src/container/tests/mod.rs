//! Tests of the container stage.
