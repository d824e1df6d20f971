//! Damaged input is refused or handled, and never stops a server. `MUSTER_FUZZ=100` tries a hundred times as much.

mod frames;
mod requests;
mod text;
