//! `run`, `logs -f` and `wait`, all watching one task that counts aloud until it is told to stop.

use super::{AttemptState, Cluster, Job, Terminal, eventually, process::Process, until};

const COUNT_ALOUD: &str =
    "n=0; until [ -e enough ]; do n=$((n + 1)); echo $n; sleep 0.05; done; echo $n >> counted";

pub struct Audience {
    user: Terminal,
    job: Job,
    readers: [Process; 2],
    wait: Process,
}

impl Audience {
    /// Returns once all three are connected. No other client may be but the agent.
    pub fn gather(cluster: &Cluster) -> Self {
        let run = cluster.muster("run --name counting").script(COUNT_ALOUD).spawn();
        let listed = eventually("the job is submitted", || cluster.jobs().pop());
        let job = cluster.job(listed.id.0);
        let (readers, wait) = ([run, job.muster("logs -f").spawn()], job.muster("wait").spawn());
        let audience = Self { user: Terminal::clone(cluster), job, readers, wait };
        audience.until_progress();
        cluster
            .until_status("the three, the agent and this call are connected", |now| now.clients.count >= 5);
        audience
    }

    /// Waits until both readers have shown more.
    #[track_caller]
    pub fn until_progress(&self) {
        for reader in &self.readers {
            let before = reader.output().stdout.len();
            until("more output is shown", || reader.output().stdout.len() > before);
        }
    }

    /// Ends the task, and asserts that it ran once, that all three succeed, and that no byte was
    /// lost or repeated.
    #[track_caller]
    pub fn finish(self) {
        self.until_progress();
        self.user.write("enough", "");
        self.wait.exits(0);
        let [count] = self.user.lines("counted").try_into().expect("the task ran once");
        let written: String = (1..=count.parse::<u32>().unwrap()).map(|n| format!("{n}\n")).collect();
        for reader in self.readers {
            assert_eq!(reader.exits(0).text(), written);
        }
        assert_eq!(self.job.attempt_states(), [AttemptState::Succeeded]);
    }
}
