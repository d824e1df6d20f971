//! Servers talking to each other: requests and replies in frames, over TLS with certificates on both sides.

mod channel;
mod failover;
mod messages;
mod network;
mod serve;

pub(crate) use self::{
    channel::{Channel, Dialer},
    messages::{Card, Request, Response},
    network::Network,
    serve::serve,
};
