//! `muster up`: a lasting cluster on this machine, which a second terminal can find.

use std::path::{self, Path, PathBuf};

use clap::{Args, ValueHint};
use muster_client::{
    CLUSTER_FILE, CLUSTER_FILE_VARIABLE, Client, ClusterFile, TOKEN_FILE, configuration_folder, files,
    read_token,
};

use super::{
    flags::{NodeFlags, ServerFlags},
    machine::{AGENT_FOLDER, Machine},
};
use crate::{
    exit::{BadInput, DONE, Outcome},
    logging::{LogFlags, LogFormat},
    process::StopSignals,
    show,
};

#[derive(Args)]
pub struct UpArgs {
    /// The folder for the cluster's state [default: $XDG_DATA_HOME/muster]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    data: Option<PathBuf>,
    #[command(flatten)]
    server: ServerFlags,
    #[command(flatten)]
    node: NodeFlags,
    #[command(flatten)]
    pub log: LogFlags,
}

impl UpArgs {
    pub async fn run(self) -> Outcome {
        let stop = StopSignals::catch()?;
        let is_default = self.data.is_none();
        let data = self.data.or_else(default_folder);
        let data = path::absolute(data.ok_or(BadInput("there is no home folder, so give --data".into()))?)?;
        let machine = Machine::start(self.server.into_config(data.clone()), self.node).await?;
        let is_for_people = self.log.log_format == LogFormat::Text;
        let explain = |why: &anyhow::Error| match is_for_people {
            true => show::note(why),
            false => tracing::warn!(event = "login_not_saved", "{why}"),
        };
        let is_saved = is_default && save_login(&data).inspect_err(explain).is_ok();
        if is_for_people {
            greet(&machine, (!is_saved).then(|| data.join(CLUSTER_FILE)));
        }
        // Other nodes still need the server after this one was removed.
        let serve_on = move |error| {
            let folder = show::path(&data.join(AGENT_FOLDER));
            tracing::warn!(
                event = "agent_stopped",
                "{error:#}; the server carries on. To join as a new node, remove {folder} and restart"
            );
            Ok(())
        };
        machine.serve_during(stop.first(), serve_on).await?;
        DONE
    }
}

/// Says how to run a first job, which takes naming the `cluster_file` if it would not be found.
fn greet(machine: &Machine, cluster_file: Option<PathBuf>) {
    let (address, capacity) = (machine.server.address(), machine.agent.capacity());
    show::note(format_args!(
        "Muster is up at {address}, with {capacity}. Ctrl-C stops it. In another terminal:"
    ));
    if let Some(file) = cluster_file {
        let file = show::quoted(&file.into_os_string().into());
        show::note(format_args!("  export {CLUSTER_FILE_VARIABLE}={file}"));
    }
    show::note("  muster run -- echo hello");
}

fn default_folder() -> Option<PathBuf> {
    files::user_folder("XDG_DATA_HOME", ".local/share")
}

/// Makes the admin of the cluster in `data` the saved login, unless there is another.
fn save_login(data: &Path) -> anyhow::Result<()> {
    let Some(folder) = configuration_folder() else {
        anyhow::bail!("there is no home folder to save a login in")
    };
    let token = read_token(&data.join(TOKEN_FILE))?;
    let is_vacant =
        [CLUSTER_FILE, TOKEN_FILE].iter().all(|file| folder.join(file).symlink_metadata().is_err());
    // Our own login is saved again, since the address may have changed. Its token may pin a newer authority.
    let ours = read_token(&folder.join(TOKEN_FILE)).ok().filter(|saved| saved.secret == token.secret);
    anyhow::ensure!(
        is_vacant || ours.is_some(),
        "{} holds another login, which stays as it is.",
        show::path(&folder)
    );
    Ok(Client::save(
        &folder,
        &ClusterFile::read(&data.join(CLUSTER_FILE))?.connection,
        &ours.unwrap_or(token),
    )?)
}
