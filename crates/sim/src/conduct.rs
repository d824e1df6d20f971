//! What a node of a [`crate::Rig`] makes of the tasks that it runs.

use muster_ledger::{Command, Ledger, Upload};
use muster_model::{
    AttemptState, Digest, Extent, NodeId,
    files::{Bundle, Checksum, Findings},
    wire::Finished,
};

/// What a node makes of its tasks. The right answer to every task is to write nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Conduct {
    /// It gives the right answer.
    #[default]
    Honest,
    /// It gives the answer of this number, which is wrong.
    Answers(u32),
    /// Likewise, but only while it is trusted.
    Betrays(u32),
    /// It fails.
    Fails,
}

impl Conduct {
    /// Changes a success of `node`'s, and returns the upload that must precede its report.
    pub(crate) fn shape(self, ledger: &Ledger, node: NodeId, result: &mut Finished) -> Option<Command> {
        let ending = Some(&mut result.ending).filter(|ending| ending.state == AttemptState::Succeeded)?;
        let answer = match self {
            Self::Answers(answer) => answer,
            Self::Betrays(answer) if ledger.track_record(node).checked_one_in() > 1 => answer,
            Self::Honest | Self::Betrays(_) => return None,
            Self::Fails => {
                (ending.state, ending.exit_code) = (AttemptState::Failed, Some(1));
                return None;
            }
        };
        let bytes = answer.to_be_bytes();
        ending.stdout = Some(Extent { segment: 0, offset: 0, length: bytes.len() as u64 });
        let bundle =
            Bundle { space: ledger.open_attempt(node, result.ticket)?.space(), root: Checksum::of(&bytes) };
        let findings = Some(Findings {
            digest: Digest::of(&bytes),
            is_complete: true,
            stdout_bytes: bytes.len() as u64,
        });
        Some(Command::Store(Upload { bundle, holders: Vec::new(), sender: Some(node), findings }.into()))
    }
}
