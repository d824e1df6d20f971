//! Replays a workload log, so that an admin can try a policy first.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use muster_model::Span;
use muster_sim::{Policy, Replay, Settings, Trace};

use crate::{
    exit::{BadInput, DONE, Outcome},
    job::input,
    show::{self, Format},
};

/// The largest log that is read.
const TRACE_BYTES: usize = 1 << 30;

#[derive(Args)]
pub struct SimulateArgs {
    /// A log in the Standard Workload Format, or - for standard input
    trace: PathBuf,
    /// The order in which waiting jobs start
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    policy: PolicyName,
    /// The size of the machine [default: what the log's header says]
    #[arg(long, value_name = "N")]
    cpus: Option<u32>,
    /// Submit every job without a time limit
    #[arg(long)]
    no_time_limits: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum PolicyName {
    /// What a cluster does: fair shares, short jobs early, and age
    #[default]
    #[value(alias = "default")]
    Fair,
    /// Order of submission, with backfill around the first job that must wait
    Easy,
}

impl SimulateArgs {
    pub fn run(self) -> Outcome {
        let bad = |fault: String| BadInput(format!("{}: {fault}", show::path(&self.trace)));
        let bytes = input::read_up_to(&self.trace, TRACE_BYTES).map_err(BadInput)?;
        let trace: Trace =
            String::from_utf8_lossy(&bytes).parse().map_err(|fault| bad(format!("{fault}")))?;
        let policy = match self.policy {
            PolicyName::Fair => Policy::Fair,
            PolicyName::Easy => Policy::Easy,
        };
        let settings = Settings { policy, processors: self.cpus, no_time_limits: self.no_time_limits };
        let replay = muster_sim::replay(&trace, settings).map_err(|fault| bad(format!("{fault:#}")))?;
        if replay.skipped > 0 {
            show::note(format_args!(
                "skipped {}, with no run time or size, or too large",
                show::plural(replay.skipped, "row")
            ));
        }
        if replay.exact_limits > 0 {
            let jobs = show::plural(replay.exact_limits, "job");
            show::note(format_args!("{jobs} asked for no time, and got the true run time as a limit"));
        }
        self.format.print(&replay, || in_words(&replay))?;
        DONE
    }
}

fn in_words(replay: &Replay) -> String {
    let span = Span::from_seconds;
    let lines = [
        ("Jobs", format!("{} on {} cpus", replay.jobs, replay.processors)),
        ("Mean bounded slowdown", format!("{:.2}", replay.mean_bounded_slowdown)),
        ("Mean wait", span(replay.mean_wait).to_string()),
        ("Longest wait", span(replay.max_wait).to_string()),
        ("Utilization", format!("{:.1}%", replay.utilization * 100.0)),
    ];
    lines.map(|(name, value)| format!("{name:<23}{value}\n")).concat()
}
