//! Starting a task with the umask that its job asks for.

use muster_client::UMASK_VARIABLE;
use muster_model::Environment;
use rustix::{fs::Mode, process::umask};

use super::failure::Failure;

/// While this lives the runner has a task's umask, for the files and processes that it makes for the task.
/// Its own files must not depend on a job's wishes.
pub struct Masked {
    before: Mode,
}

/// The umask that a job's `variables` name, if any.
pub fn wanted(variables: &Environment) -> Result<Option<Mode>, Failure> {
    let Some(text) = variables.0.get(&UMASK_VARIABLE.into()) else { return Ok(None) };
    let bits = str::from_utf8(&text.0).ok().and_then(|text| u32::from_str_radix(text, 8).ok());
    let mask = bits.filter(|&bits| bits <= 0o777).ok_or_else(|| {
        Failure::impossible("start the task".into(), "its MUSTER_UMASK is not an octal number up to 777")
    })?;
    Ok(Some(Mode::from_raw_mode(mask)))
}

impl Masked {
    pub fn with(mask: Mode) -> Self {
        Self { before: umask(mask) }
    }
}

impl Drop for Masked {
    fn drop(&mut self) {
        umask(self.before);
    }
}
