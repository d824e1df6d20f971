//! An invite on the command line.

use std::io;

use muster_client::saved_text;
use muster_model::{Invite, limits};

use crate::exit::BadInput;

/// The invite that `argument` spells, or if that is `-`, the one on standard input, which `ps`
/// does not show. Not a clap parser, since clap's errors would repeat the secret.
pub fn read(argument: &str) -> Result<Invite, BadInput> {
    // An invite is a connection string in base64, and little more.
    let limit = 2 * limits::CLUSTER_FILE_BYTES;
    let text = if argument == "-" { saved_text::string(io::stdin(), limit) } else { Ok(argument.into()) };
    let text = text.map_err(|error| BadInput(format!("cannot read the invite: {error}")))?;
    text.parse().map_err(|fault| BadInput(format!("{fault}")))
}
