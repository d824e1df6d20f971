//! A server among others: what it knows of them, and how servers come and go.

pub(crate) mod backup;
pub(crate) mod changes;
pub(crate) mod directory;
pub(crate) mod joining;
pub(crate) mod neighbours;
pub(crate) mod reads;
