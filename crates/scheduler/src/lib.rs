//! Muster's policy: reads the ledger and proposes commands.
