//! One test's corner of the machine. Dropping it ends every process that the test caused.

use std::{
    env,
    fs::{self, Permissions},
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::{Path, PathBuf},
};

use tempfile::TempDir;

use super::{Cgroup, Invocation, Pid, Signal, Terminal, until};

const BINARY: &str = env!("CARGO_BIN_EXE_muster");

pub struct Sandbox {
    /// Holds the daemons and so their runners' cgroups, where the machine allows it.
    pub cgroup: Option<Cgroup>,
    root: TempDir,
    wrapper: Vec<String>,
}

impl Sandbox {
    pub fn new() -> Self {
        let root = TempDir::with_prefix_in("muster-test-", env::temp_dir().canonicalize().unwrap()).unwrap();
        fs::set_permissions(&root, Permissions::from_mode(0o755)).unwrap();
        Self { cgroup: Cgroup::unified(root.path().file_name().unwrap()), root, wrapper: Vec::new() }
    }

    /// Has every command that is made from now on start through `wrapper`.
    pub(super) fn run_everything_under(&mut self, wrapper: impl Into<Vec<String>>) {
        self.wrapper = wrapper.into();
    }

    /// A folder, made if need be, that every account may write to.
    pub fn folder(&self, name: &str) -> PathBuf {
        let folder = self.root.path().join(name);
        fs::create_dir_all(&folder).unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
        folder
    }

    /// A terminal with the home of `person`. All terminals share one working folder.
    pub fn terminal(&self, person: &str) -> Terminal {
        Terminal::new(self.command(BINARY, person), self.folder("work"), self.home(person))
    }

    /// `muster` with no arguments yet, for a command that runs tasks.
    pub fn launcher(&self) -> Invocation {
        let muster = self.command(BINARY, "host");
        match &self.cgroup {
            Some(cgroup) => muster.under(cgroup.entrance()),
            None => muster,
        }
    }

    /// A copy of the binary that any account can run.
    pub fn copy_binary(&self) -> PathBuf {
        let copy = self.folder("bin").join("muster");
        // A file that this process had open for writing could be busy in another test's fork.
        self.tool("install").arg(BINARY).arg(&copy).succeeds();
        copy
    }

    /// Some other program.
    pub fn tool(&self, program: &str) -> Invocation {
        self.command(program, "host")
    }

    /// The processes that came from this sandbox. Tasks show it in the environment that they inherit,
    /// and runners, which have none, in where their stderr goes.
    pub fn processes(&self) -> Vec<Pid> {
        let mark = [b"TMPDIR=", self.root.path().as_os_str().as_bytes(), b"/"].concat();
        let is_ours = |pid: &Pid| {
            let variables = fs::read(pid.path("environ")).unwrap_or_default();
            variables.split(|&byte| byte == 0).any(|variable| variable.starts_with(&mark))
                || fs::read_link(pid.path("fd/2")).is_ok_and(|file| file.starts_with(&self.root))
        };
        Pid::all().filter(is_ours).collect()
    }

    fn home(&self, person: &str) -> PathBuf {
        self.folder(&format!("home-{person}"))
    }

    fn command(&self, program: &str, person: &str) -> Invocation {
        let path = format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), env::var("PATH").unwrap());
        Invocation::new(program, self.folder("work"))
            .under(&self.wrapper)
            .env("PATH", path)
            .env("TMPDIR", self.folder("tmp"))
            .env("HOME", self.home(person))
            .env("XDG_CONFIG_HOME", self.home(person).join("config"))
            .env("XDG_DATA_HOME", self.home(person).join("data"))
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        until("the test's processes have ended", || {
            let left = self.processes();
            left.iter().for_each(|pid| pid.signal(Signal::KILL));
            left.is_empty()
        });
    }
}

/// Everything but folders at any depth in `folder`, in order.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<_> =
        paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect();
    files.sort();
    files
}

/// What those files hold together.
pub fn bytes_under(folder: &Path) -> u64 {
    files_under(folder).iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
}
