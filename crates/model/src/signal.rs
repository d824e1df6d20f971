//! The signals that a job may be sent, and which of its processes get them.

use std::{fmt, str::FromStr};

use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    ParseError,
    textual::{cbor_as_text, json_as_text, refuse},
};

/// A signal. It travels by name, since its number differs between processors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is the signal of that name")]
pub enum Signal {
    Hup,
    Int,
    Quit,
    Kill,
    Usr1,
    Usr2,
    Alrm,
    #[default]
    Term,
    Cont,
    Urg,
    Xcpu,
    Abrt,
    Stop,
    Tstp,
    Winch,
}

json_as_text!(Signal, "a signal's name, such as \"USR1\"");
cbor_as_text!(Signal);

impl Signal {
    const ALL: [Self; 15] = {
        use Signal::*;
        [Hup, Int, Quit, Kill, Usr1, Usr2, Alrm, Term, Cont, Urg, Xcpu, Abrt, Stop, Tstp, Winch]
    };
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_ascii_uppercase())
    }
}

impl FromStr for Signal {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let upper = text.trim().to_ascii_uppercase();
        let names = Self::ALL.map(|signal| signal.to_string());
        match names.iter().position(|name| name == upper.strip_prefix("SIG").unwrap_or(&upper)) {
            Some(at) => Ok(Self::ALL[at]),
            None => refuse!("{text:?} is not a signal that can be sent: write one of {}", names.join(", ")),
        }
    }
}

/// Which of a task's processes get a signal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
#[cbor(index_only)]
#[serde(rename_all = "snake_case")]
pub enum Recipients {
    /// Every one, those of its steps too.
    #[default]
    #[n(0)]
    All,
    /// The one that runs its command, and none that this has started.
    #[n(1)]
    Main,
    /// Those of its steps.
    #[n(2)]
    Steps,
}
