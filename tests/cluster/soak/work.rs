//! The kinds of work. Each round submits something, sees it through, and checks what came of it.

use std::{
    collections::BTreeSet,
    fs, thread,
    time::{Duration, Instant},
};

use muster_model::api::{Event, PeerView, Subject};

use crate::harness::*;

/// Notes each start, for [`Round::assert_each_ran_once`].
const NOTE_START: &str =
    r#"echo "$MUSTER_GROUP $MUSTER_TASK $MUSTER_ATTEMPT $MUSTER_NODE" >> "runs-$MUSTER_JOB""#;
/// How long a job may take, through a run of faults.
const JOB_PATIENCE: Duration = Duration::from_secs(300);

pub struct Kind {
    pub name: &'static str,
    round: fn(&Round),
    /// Between rounds, so that no kind crowds the others out.
    pause: Duration,
}

pub const KINDS: &[Kind] = &[
    Kind { name: "single jobs", round: single, pause: Duration::from_millis(20) },
    Kind { name: "sweeps", round: sweep, pause: Duration::from_secs(1) },
    Kind { name: "pipelines", round: pipeline, pause: Duration::from_secs(1) },
    Kind { name: "cancellations", round: cancellation, pause: Duration::from_secs(1) },
    Kind { name: "gangs", round: gang, pause: Duration::from_secs(1) },
    Kind { name: "services", round: service, pause: Duration::from_secs(2) },
    Kind { name: "staged jobs", round: staged, pause: Duration::from_secs(1) },
    Kind { name: "verified jobs", round: verified, pause: Duration::from_secs(1) },
    Kind { name: "steps", round: step, pause: Duration::from_secs(2) },
    Kind { name: "bookings", round: booking, pause: Duration::from_secs(2) },
];

struct Round<'a> {
    user: &'a Terminal,
    /// Unique in the run.
    key: String,
}

impl Kind {
    /// Runs rounds until told to stop, and says how many.
    pub fn repeat(&self, user: &Terminal, is_over: impl Fn() -> bool) -> usize {
        let mut rounds = 0;
        while rounds == 0 || !is_over() {
            (self.round)(&Round { user, key: format!("{}-{rounds}", self.name.replace(' ', "-")) });
            rounds += 1;
            thread::sleep(self.pause);
        }
        rounds
    }
}

impl Round<'_> {
    /// Repeats a command for as long as it fails for one of the `excuses`, or for a disk that is full or nearly.
    #[track_caller]
    fn insist(&self, command: &Invocation, excuses: &[&str]) -> String {
        eventually("the command succeeds", || {
            let mut attempt = command.spawn();
            let (is_success, output) = (attempt.is_success(), attempt.output());
            let is_excused = excuses
                .iter()
                .chain(&["is full", "past their quota"])
                .any(|excuse| output.stderr.contains(excuse));
            assert!(is_success || is_excused, "{}: {}", self.key, output.stderr);
            is_success.then(|| output.text())
        })
    }

    #[track_caller]
    fn submit(&self, toml: &str) -> Job {
        let submit = self.user.muster(&format!("submit --key {} -", self.key)).input(toml);
        self.user.job(self.insist(&submit, &[]).trim_end().parse().unwrap())
    }

    #[track_caller]
    fn until(&self, job: &Job, what: &str, holds: impl Fn() -> bool) {
        let start = Instant::now();
        while !holds() {
            let is_stuck = start.elapsed() > JOB_PATIENCE;
            assert!(!is_stuck, "{}: job {job} never {what}: {}", self.key, job.muster("why").succeeds());
            thread::sleep(Duration::from_millis(200));
        }
    }

    #[track_caller]
    fn finish(&self, job: &Job, state: State) {
        self.until(job, "finished", || {
            job.muster("wait --timeout 5s").spawn().is_success() || job.state().is_final()
        });
        assert_eq!(job.state(), state, "{}: {}", self.key, job.muster("job").succeeds());
    }

    #[track_caller]
    fn cancel(&self, job: &Job) {
        self.insist(&job.muster("cancel"), &[]);
        self.finish(job, State::Cancelled);
    }

    /// Output is on the nodes, so it can be read only while they are in touch.
    #[track_caller]
    fn logs(&self, job: &Job, flags: &str) -> String {
        self.insist(&job.muster(&format!("logs {flags}")), &["is lost", "does not answer"])
    }

    /// Each task's result is of a run that took place, and no start is unaccounted for: it is an
    /// attempt on record, once, or its node was lost before it could tell.
    #[track_caller]
    fn assert_each_ran_once(&self, job: &Job) {
        let file = format!("runs-{job}");
        let mut starts = self.user.lines(&file);
        for task in job.tasks() {
            let results = task.attempts.iter().filter(|attempt| attempt.state == AttemptState::Succeeded);
            assert_eq!(results.count(), 1, "{}: {task:?}", self.key);
            for attempt in &task.attempts {
                let start = format!("{} {} {} {}", task.group, task.index, attempt.number, attempt.node);
                let noted = starts.iter().position(|line| *line == start).map(|at| starts.swap_remove(at));
                assert!(noted.is_some() || attempt.state != AttemptState::Succeeded, "{start} never ran");
            }
        }
        if !starts.is_empty() {
            let since = job.detail().summary.submitted;
            let losses: Vec<Event> = self.user.muster(&format!("events --kind lost --since {since}")).json();
            let lost = BTreeSet::from_iter(losses.into_iter().filter_map(|event| match event.subject {
                Subject::Node(name) => Some(name),
                _ => None,
            }));
            starts.retain(|start| !lost.contains(start.rsplit(' ').next().unwrap()));
            assert!(starts.is_empty(), "{}: job {job} repeated {starts:?}", self.key);
        }
        fs::remove_file(self.user.path(&file)).unwrap();
    }

    /// Sees a job of such tasks through.
    #[track_caller]
    fn run(&self, toml: &str) -> Job {
        let job = self.submit(toml);
        self.finish(&job, State::Succeeded);
        self.assert_each_ran_once(&job);
        job
    }
}

fn numbers(count: u32) -> String {
    (0..count).map(|number| format!("{number}\n")).collect()
}

fn single(round: &Round) {
    round.run(&format!("groups.one.command = '{NOTE_START}'"));
}

fn sweep(round: &Round) {
    let job = round.run(&format!("[groups.all]\ncount = 200\ncommand = '{NOTE_START}; echo $MUSTER_TASK'"));
    assert_eq!(round.logs(&job, ""), numbers(200));
}

fn pipeline(round: &Round) {
    let job = round.run(&format!(
        r#"[groups.first]
           count = 5
           retries = 1
           command = '{NOTE_START}; [ $MUSTER_ATTEMPT != 1 ] && sleep 0.5'
           [groups.second]
           count = 5
           after_each = ["first"]
           command = '{NOTE_START}; grep -q "^first $MUSTER_TASK " runs-$MUSTER_JOB'
           [groups.last]
           after = ["second"]
           command = '{NOTE_START}; grep ^second runs-$MUSTER_JOB | cut -d " " -f 2 | sort -u'"#
    ));
    assert_eq!(round.logs(&job, "--group last"), numbers(5));
}

fn cancellation(round: &Round) {
    let job = round.submit("groups.tree.command = 'setsid sleep 600 & echo $! >> pids-$MUSTER_JOB; wait'");
    let file = format!("pids-{job}");
    round.until(&job, "started", || !round.user.lines(&file).is_empty());
    round.cancel(&job);
    // A lost node stops its copy when it returns.
    let is_sleeping = |line: &String| Pid(line.parse().unwrap()).arguments() == ["sleep", "600"];
    round.until(&job, "lost its last process", || !round.user.lines(&file).iter().any(is_sleeping));
}

fn gang(round: &Round) {
    let job = round.submit(
        "kind = 'gang'\nrestarts = 20\n[groups.ranks]\ncount = 3\nper_node = 1\n\
         command = 'for i in 1 2 3 4 5; do muster barrier || exit; sleep 0.2; done; echo $MUSTER_RANK'",
    );
    round.finish(&job, State::Succeeded);
    assert_eq!(round.logs(&job, ""), numbers(3));
}

fn service(round: &Round) {
    let job =
        round.submit("kind = 'service'\n[groups.web]\ncount = 2\ncpus = 0.5\ncommand = 'exec sleep 600'");
    for count in [2, 4, 1] {
        round.insist(&job.muster("scale").arg(format!("web={count}")), &[]);
        round.until(&job, "reached its size", || job.muster("peers").json::<Vec<PeerView>>().len() == count);
    }
    round.cancel(&job);
}

fn staged(round: &Round) {
    let (name, contents) = (&round.key, format!("{}\n", round.key).repeat(10_000));
    round.user.write(name, &contents);
    let job = round.submit(&format!(
        "[groups.up]\ncount = 2\ninputs = ['{name}']\noutputs = ['big']\ncommand = 'tr a-z A-Z < {name} > big'\n\
         [groups.sum]\nafter = ['up']\noutputs = ['both']\ncommand = 'cat up/*/big > both'"
    ));
    round.finish(&job, State::Succeeded);
    fs::remove_file(round.user.path(name)).unwrap();
    round.insist(&job.muster(&format!("fetch --group sum --to {name}")), &[]);
    let fetched = fs::read_to_string(round.user.path(name).join("sum/0/both")).unwrap();
    assert!(fetched == contents.to_uppercase().repeat(2), "{name}: the output differs");
    fs::remove_dir_all(round.user.path(name)).unwrap();
}

/// One of the volunteers is wrong now and then.
fn verified(round: &Round) {
    let job = round.submit(
        "[groups.all]\ncount = 6\nvolunteers = true\nverify = {}\nreport_within = '30s'\n\
         command = '[ $MUSTER_NODE$MUSTER_TASK = v1 ] && echo wrong; echo $MUSTER_TASK'",
    );
    round.finish(&job, State::Succeeded);
    assert_eq!(round.logs(&job, ""), numbers(6));
}

/// A step outlasts a change of leader, but not its node's agent or the task that it runs in.
fn step(round: &Round) {
    let job = round.submit("groups.host.command = 'exec sleep 600'");
    round.until(&job, "ran a step to its end", || {
        let mut step = job.muster("exec").script("sleep 1; cat").input(numbers(50_000)).spawn();
        let is_success = step.is_success();
        assert!(!is_success || step.output().text() == numbers(50_000), "{}: the output differs", round.key);
        is_success
    });
    round.cancel(&job);
}

fn booking(round: &Round) {
    let id = &round.key;
    let create = format!("reservation create --id {id} --count 2 --duration 20s --deadline +1m");
    // A repeat has a later deadline, so it is refused if the first try did take effect.
    until("it is booked", || {
        round.user.muster(&create).spawn().is_success()
            || round.user.muster(&format!("reservation show {id}")).spawn().is_success()
    });
    round
        .run(&format!("reservation = '{id}'\n[groups.booked]\ncount = 2\ncommand = '{NOTE_START}; sleep 1'"));
    until("it is deleted", || {
        let mut deletion = round.user.muster(&format!("reservation delete {id}")).spawn();
        deletion.is_success() || deletion.output().stderr.contains("there is no reservation")
    });
}
