//! Both ends of the leader's conversation with an agent, as pure state machines.
//!
//! Neither end reads a clock or a socket: each is handed messages and the time, and says what to
//! send. The messages are in [`muster_model::wire`].

pub mod agent;
pub mod leader;

mod recent;
