//! Slurm's commands, and the programs that call them.

mod batch;
mod clients;
mod control;
mod listings;
mod real;
mod srun;

use std::{env, ops::Deref, path::PathBuf};

use crate::harness::*;

/// A cluster, and a folder with the links.
struct Site {
    cluster: Cluster,
    links: PathBuf,
}

impl Site {
    /// A node of each of these names, with these flags.
    fn with_nodes(names: &[&str], flags: &str) -> Self {
        let mut cluster = Cluster::without_nodes("");
        names.iter().for_each(|name| cluster.add_node(name, flags));
        Self::on(cluster)
    }

    fn on(cluster: Cluster) -> Self {
        let links = cluster.sandbox.folder("links");
        cluster.muster("slurm install").arg(&links).succeeds();
        Self { cluster, links }
    }

    /// A command line, split at spaces, of someone whose PATH starts with the links.
    fn typed_by(&self, person: &str, line: &str) -> Invocation {
        let (program, words) = line.split_once(' ').unwrap_or((line, ""));
        let home = self.sandbox.folder(&format!("home-{person}"));
        let command = self.sandbox.tool(self.links.join(program).to_str().unwrap()).words(words);
        command.env("PATH", self.search_path()).env("XDG_CONFIG_HOME", home.join("config")).env("TZ", "UTC")
    }

    fn search_path(&self) -> String {
        format!("{}:{}", self.links.display(), env::var("PATH").unwrap())
    }

    /// The same of the admin.
    fn slurm(&self, line: &str) -> Invocation {
        self.typed_by("admin", line)
    }

    #[track_caller]
    fn says(&self, line: &str) -> String {
        self.slurm(line).succeeds()
    }

    #[track_caller]
    fn until_says(&self, line: &str, expected: &str) {
        until(&format!("`{line}` prints {expected:?}"), || self.says(line) == expected);
    }

    /// Submits a command for `sh`.
    #[track_caller]
    fn wrap(&self, options: &str, command: &str) -> Job {
        self.job_from(self.slurm("sbatch --parsable").words(options).arg("--wrap").arg(command))
    }
}

impl Deref for Site {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

/// A file of the repository.
fn source(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(path)
}
