//! Servers and agents. A cluster is also its admin's [`Terminal`].

use std::{collections::BTreeMap, fs, ops::Deref, path::Path};

use muster_model::api::Status;

use super::{Daemon, Invocation, Sandbox, Server, Terminal};

pub struct Cluster {
    agents: BTreeMap<String, Daemon>,
    /// Every server that was ever started, in that order.
    pub servers: Vec<Server>,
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

    /// One server, started by `launcher`.
    pub fn found(sandbox: Sandbox, launcher: Invocation, flags: &str) -> Self {
        let admin = sandbox.terminal("admin");
        let mut cluster = Self { agents: BTreeMap::new(), servers: Vec::new(), admin, sandbox };
        cluster.start_server(launcher, flags);
        fs::create_dir_all(cluster.configuration()).unwrap();
        for file in ["muster.cluster", "muster.token"] {
            fs::copy(cluster.server_data().join(file), cluster.configuration().join(file)).unwrap();
        }
        cluster
    }

    /// Starts a server, on a free port unless the flags say where, and returns its place once it serves.
    /// Its data folder is new, and alone in its parent, as on a disk of its own.
    #[track_caller]
    pub fn start_server(&mut self, launcher: Invocation, flags: &str) -> usize {
        let place = self.servers.len();
        let data = self.sandbox.folder(&format!("server-{place}")).join("data");
        let listen = if flags.contains("--listen") { "" } else { "--listen 127.0.0.1:0" };
        let daemon = Daemon::create(launcher.arg("server"), data, &format!("{listen} {flags}"));
        self.servers.push(Server::once_serving(daemon));
        place
    }

    /// Starts an agent, and waits until it is connected.
    pub fn add_node(&mut self, name: &str, flags: &str) {
        self.add_node_by(self.sandbox.launcher(), &self.invite("agent"), name, flags);
    }

    /// One server, the users `ada` and `bob`, and a node `a` with these flags that takes the jobs of both.
    pub fn shared(flags: &str) -> (Self, [Terminal; 2]) {
        let mut cluster = Self::without_nodes("");
        let users = ["ada", "bob"].map(|name| cluster.add_user(name));
        cluster.add_shared_node("a", flags);
        (cluster, users)
    }

    /// Starts an agent that takes the jobs of every user so far, even where the tests are not root.
    pub fn add_shared_node(&mut self, name: &str, flags: &str) {
        let users: String = self.users().iter().map(|user| format!(" --user {}", user.name)).collect();
        self.add_node_by(self.sandbox.launcher(), &self.invite(&format!("agent{users}")), name, flags);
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
