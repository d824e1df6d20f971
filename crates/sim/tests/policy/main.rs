//! What the scheduler decides, scene by scene, on a real ledger in virtual time.

mod backfill;
mod clearing;
mod dependencies;
mod dispatch;
mod eviction;
mod gangs;
mod placement;
mod properties;
mod quarantine;
mod replay;
mod reservations;
mod scene;
mod services;
mod shares;
mod successors;
mod tenure;
mod why;
