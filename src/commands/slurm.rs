//! `muster slurm install`, and the binary as one of Slurm's commands.

use std::{
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use anyhow::Context;
use clap::{Subcommand, ValueHint};
use muster_slurm::COMMANDS;

use super::examples;
use crate::{
    exit::{BadInput, DONE, Outcome},
    process::as_client,
    show,
};

#[derive(Subcommand)]
pub enum SlurmCommand {
    /// Link sbatch, srun, squeue, scancel, sacct, sinfo, scontrol, sacctmgr and sshare into a folder
    #[command(after_help = examples!["muster slurm install ~/.local/bin"])]
    Install {
        /// The folder, which is made if need be
        #[arg(value_name = "DIR", value_hint = ValueHint::DirPath)]
        folder: PathBuf,
    },
}

/// Carries out the command of Slurm's that this program was called as, if it was.
pub fn stand_in() -> Option<Outcome> {
    let mut words = env::args_os();
    let command = muster_slurm::command_named(words.next()?.as_ref())?;
    Some(as_client(|| async { Ok(muster_slurm::run(command, words.collect()).await) }))
}

impl SlurmCommand {
    pub fn run(self) -> Outcome {
        let Self::Install { folder } = self;
        let binary = env::current_exe().context("cannot tell where this program is")?;
        let links = COMMANDS.map(|name| folder.join(name));
        let is_ours = |link: &Path| fs::read_link(link).is_ok_and(|to| to.file_name() == binary.file_name());
        if let Some(taken) = links.iter().find(|link| link.symlink_metadata().is_ok() && !is_ours(link)) {
            let fault =
                format!("{} is another program; choose another folder, or remove it", taken.display());
            return Err(BadInput(fault).into());
        }
        fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        for link in &links {
            let cleared = if is_ours(link) { fs::remove_file(link) } else { Ok(()) };
            cleared
                .and_then(|()| symlink(&binary, link))
                .with_context(|| format!("cannot link {}", link.display()))?;
        }
        show::note(format_args!("linked {} into {}", COMMANDS.join(", "), folder.display()));
        let path = env::var_os("PATH").unwrap_or_default();
        let found = env::split_paths(&path).map(|folder| folder.join(COMMANDS[0])).find(|it| it.exists());
        if !found.is_some_and(|found| is_ours(&found)) {
            show::note("put that folder on PATH, ahead of any other that has Slurm's commands");
        }
        DONE
    }
}
