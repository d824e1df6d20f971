//! The leader's end.
