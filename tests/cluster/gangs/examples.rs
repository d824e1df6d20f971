//! The examples really train.
