//! The users and agents that a cluster starts with.

use muster_ledger::{Command, Guest};
use muster_model::{Digest, Span, UserId};

pub const USERS: u32 = 2;

pub fn agent_token(machine: usize) -> Digest {
    Digest::of(&machine.to_be_bytes())
}

/// The commands that found a cluster, and admit its users and the agents of its `machines`.
pub fn founding(machines: usize) -> Vec<Command> {
    let invite =
        |pass, guest| Command::Invite { issuer: UserId(0), pass, guest, lifetime: Span::seconds(60) };
    let (admin, pass) = (String::from("admin"), Digest::of(b"agents"));
    let mut commands = vec![
        Command::Found { account: admin.clone(), admin, token: Digest::of(b"admin"), lineage: "sim".into() },
        invite(pass, Guest::Agent(Vec::new())),
    ];
    commands.extend((0..machines).map(|machine| Command::Redeem { pass, token: agent_token(machine) }));
    commands.extend((1..USERS).map(|number| {
        let name = format!("user{number}");
        invite(Digest::of(name.as_bytes()), Guest::User { name, account: None, admin: false })
    }));
    commands
}
