//! Servers and agents on loopback. A cluster is also its admin's [`Terminal`].

use std::{collections::BTreeMap, fs, ops::Deref, path::Path};

use muster_model::api::Status;

use super::{Daemon, Invocation, Sandbox, Terminal, until};

pub struct Cluster {
    agents: BTreeMap<String, Daemon>,
    servers: Vec<Daemon>,
    admin: Terminal,
    /// Last, so that it sweeps up after the daemons are dead.
    pub sandbox: Sandbox,
}

impl Cluster {
    /// One server, and a node `a` with these flags.
    pub fn with_node(flags: &str) -> Self {
        let mut cluster = Self::without_nodes("");
        cluster.add_node("a", flags);
        cluster
    }

    /// One server with these flags.
    pub fn without_nodes(flags: &str) -> Self {
        let sandbox = Sandbox::new();
        let launcher = sandbox.launcher();
        Self::found(sandbox, launcher, flags)
    }

    /// One server, started by `launcher`. Its data folder is alone in its parent, as on a disk of its own.
    pub fn found(sandbox: Sandbox, launcher: Invocation, flags: &str) -> Self {
        let data = sandbox.folder("server-1").join("data");
        let mut server =
            Daemon::create(launcher.arg("server"), data, &format!("--listen 127.0.0.1:0 {flags}"));
        until("the cluster is founded", || {
            assert!(server.process().is_running(), "the server did not start");
            server.data.join("muster.cluster").exists()
        });
        let admin = sandbox.terminal("admin");
        fs::create_dir_all(admin.configuration()).unwrap();
        for file in ["muster.cluster", "muster.token"] {
            fs::copy(server.data.join(file), admin.configuration().join(file)).unwrap();
        }
        Self { agents: BTreeMap::new(), servers: vec![server], admin, sandbox }
    }

    /// Starts an agent, and waits until it is connected.
    pub fn add_node(&mut self, name: &str, flags: &str) {
        self.add_node_by(self.sandbox.launcher(), &self.invite("agent"), name, flags);
    }

    pub fn add_node_by(&mut self, launcher: Invocation, invite: &str, name: &str, flags: &str) {
        let data = self.sandbox.folder("agents").join(name);
        let flags = format!("--name {name} --join {invite} {flags}");
        self.agents.insert(name.into(), Daemon::create(launcher.arg("agent"), data, &flags));
        self.until_node(name, |node| node.connected);
    }

    /// Invites a user and logs them in. Their tasks run as the admin's account, which surely exists.
    pub fn add_user(&self, name: &str) -> Terminal {
        self.add_user_with_account(name, &self.account())
    }

    pub fn add_user_with_account(&self, name: &str, account: &str) -> Terminal {
        let user = self.sandbox.terminal(name);
        user.muster("login").arg(self.invite(&format!("user {name} --account {account}"))).succeeds();
        user
    }

    /// The account that runs the tests, which is also the first admin's name.
    pub fn account(&self) -> String {
        self.sandbox.tool("id").arg("-un").succeeds().trim_end().into()
    }

    /// The server that founded the cluster.
    pub fn server(&mut self) -> &mut Daemon {
        &mut self.servers[0]
    }

    pub fn server_data(&self) -> &Path {
        &self.servers[0].data
    }

    pub fn agent(&mut self, name: &str) -> &mut Daemon {
        self.agents.get_mut(name).expect("the node was added")
    }

    pub fn status(&self) -> Status {
        self.muster("status").json()
    }
}

impl Deref for Cluster {
    type Target = Terminal;

    fn deref(&self) -> &Terminal {
        &self.admin
    }
}
