//! Muster's replicated state machine and its fit test.
