//! Groups whose tasks are given out as replicas: those of apps, those for volunteers, and verified ones.

use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Command, Environment, GroupSpec, JobKind, JobSpec,
    check::{Checked, check_command, require},
};
use crate::{
    OsText, Span, check_name,
    files::{Checksum, plain_path},
    limits,
};

const USUAL_QUORUM: u16 = 2;
const USUAL_ERRORS: u16 = 3;
const USUAL_SUCCESSES: u16 = 6;
const USUAL_TOTAL: u16 = 10;
const USUAL_REPORT_WITHIN: Span = Span::seconds(86_400);

/// How a group's results are checked against each other.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct VerifySpec {
    /// How many results must agree, each from another volunteer or another of the cluster's nodes. Default 2.
    #[n(0)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quorum: Option<u16>,
    /// How many replicas are started at first. By default, the quorum.
    #[n(1)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<u16>,
    /// Node labels that a task's replicas must share.
    #[n(2)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub same: Vec<String>,
    /// Node labels that must not all be equal in a quorum.
    #[n(3)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub differ: Vec<String>,
    /// Whether a task's replicas must run one version of the app. Default false.
    #[n(4)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub same_version: Option<bool>,
    /// A program that is given the folders of two results, and exits with 0 if they agree. By default
    /// only equal bytes do.
    #[n(5)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compare: Option<Command>,
    /// Whether a host that has earned trust is only spot-checked. Default false.
    #[n(6)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adaptive: Option<bool>,
    /// How many replicas may fail before the task does. By default `retries`, or else 3.
    #[n(7)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_errors: Option<u16>,
    /// How many results may disagree before the task fails. By default 6, or twice `replicas`.
    #[n(8)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_successes: Option<u16>,
    /// How many replicas a task may have in all. By default 10, or enough to pass the other limits.
    #[n(9)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_total: Option<u16>,
    /// The uploaded `compare` program. The `muster` command fills this in.
    #[n(10)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub staged: Option<Checksum>,
}

/// What decides a task that is given out as replicas, with the defaults filled in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rules<'a> {
    /// How many results must agree.
    pub quorum: u16,
    /// How many replicas are started at first.
    pub replicas: u16,
    /// How many may fail.
    pub max_errors: u16,
    /// How many may disagree.
    pub max_successes: u16,
    /// How many there may be.
    pub max_total: u16,
    /// The labels that they share.
    pub same: &'a [String],
    /// The labels that vary in a quorum.
    pub differ: &'a [String],
    /// Whether they run one version.
    pub same_version: bool,
    /// Whether a program compares results that are not equal.
    pub compares: bool,
    /// Whether trusted hosts are only spot-checked.
    pub is_adaptive: bool,
    /// Whether hosts are in doubt, so that one that fails a task should leave it to others.
    pub doubts_hosts: bool,
}

/// What sets a group's replicas apart, for a node that might take one.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct Terms {
    /// Their app.
    #[n(0)]
    pub app: Option<String>,
    /// Whether volunteers may take them.
    #[n(1)]
    pub volunteers: bool,
    /// How long they take on a typical core.
    #[n(2)]
    pub estimate: Option<Span>,
    /// How long a node has to return one, if that is set.
    #[n(3)]
    pub report_within: Option<Span>,
    /// The labels that a node must have some value for: those of `same`, and then those of `differ`.
    #[n(4)]
    pub labels: Vec<String>,
    /// Whether they are runs of the `compare` program.
    #[n(5)]
    pub compares: bool,
}

impl Terms {
    /// How long a volunteer's host has to return one.
    pub fn bound(&self) -> Span {
        self.report_within.unwrap_or(USUAL_REPORT_WITHIN)
    }
}

impl GroupSpec {
    /// Whether volunteers may take its tasks.
    pub fn is_for_volunteers(&self) -> bool {
        self.volunteers == Some(true)
    }

    /// Whether its tasks are given out as replicas, one node at a time.
    pub fn is_dispatched(&self) -> bool {
        self.app.is_some() || self.verify.is_some() || self.is_for_volunteers()
    }

    /// The path of its `compare` program, if that is a file to upload and is not among its inputs.
    pub fn compare_file(&self) -> Option<Vec<u8>> {
        let Command::Program(argv) = self.verify.as_ref()?.compare.as_ref()? else { return None };
        let path = plain_path(&argv.first().filter(|program| program.0.starts_with(b"./"))?.0);
        let holds_it = |input: Vec<u8>| {
            input.is_empty() || path == input || path.starts_with(&[&input[..], b"/"].concat())
        };
        (!self.inputs().iter().map(|input| plain_path(&input.0)).any(holds_it)).then_some(path)
    }

    /// Whether it names any of the submitter's files.
    pub fn has_uploads(&self) -> bool {
        !self.inputs().is_empty() || self.compare_file().is_some()
    }

    /// Its terms, if it is dispatched.
    pub fn terms(&self) -> Option<Box<Terms>> {
        let labels = || self.verify.iter().flat_map(|it| it.same.iter().chain(&it.differ)).cloned().collect();
        self.is_dispatched().then(|| {
            Box::new(Terms {
                app: self.app.clone(),
                volunteers: self.is_for_volunteers(),
                estimate: self.estimate,
                report_within: self.report_within,
                labels: labels(),
                compares: false,
            })
        })
    }

    /// What decides its tasks, if it is dispatched.
    pub fn rules(&self) -> Rules<'_> {
        let verify = self.verify.as_deref();
        let doubts_hosts = verify.is_some() || self.is_for_volunteers();
        let quorum = verify.and_then(|it| it.quorum).unwrap_or(if doubts_hosts { USUAL_QUORUM } else { 1 });
        let replicas = verify.and_then(|it| it.replicas).unwrap_or(quorum);
        let max_errors = verify.and_then(|it| it.max_errors).or(self.retries);
        let max_errors = max_errors.unwrap_or(if doubts_hosts { USUAL_ERRORS } else { 0 });
        let max_successes =
            verify.and_then(|it| it.max_successes).unwrap_or(USUAL_SUCCESSES.max(replicas.saturating_mul(2)));
        let enough = max_successes.saturating_add(max_errors).saturating_add(1);
        Rules {
            quorum,
            replicas,
            max_errors,
            max_successes,
            max_total: verify.and_then(|it| it.max_total).unwrap_or(USUAL_TOTAL.max(enough)),
            same: verify.map_or(&[], |it| &it.same),
            differ: verify.map_or(&[], |it| &it.differ),
            same_version: verify.is_some_and(|it| it.same_version == Some(true)),
            compares: verify.is_some_and(|it| it.compare.is_some()),
            is_adaptive: verify.is_some_and(|it| it.adaptive == Some(true)),
            doubts_hosts,
        }
    }

    /// Checks an app's name and arguments, which stand in place of a command.
    pub(super) fn check_app(&self, app: &str) -> Checked {
        check_name("app", app).map_err(|fault| ("app", fault.0))?;
        require(self.command == Command::default(), "command", || {
            "give either `app` or `command`, not both".into()
        })?;
        let argv = [OsText::from(app)].into_iter().chain(self.args.iter().flatten().cloned());
        let rename = |(key, fault)| (if key == "command" { "args" } else { key }, fault);
        check_command(&Command::Program(argv.collect()), &self.env).map_err(rename)
    }

    pub(super) fn check_dispatch(&self, job: &JobSpec) -> Checked {
        require(self.args.is_none() || self.app.is_some(), "args", || {
            "`args` are for an `app`; a command's arguments go into `command`".into()
        })?;
        for (key, span) in [("estimate", self.estimate), ("report_within", self.report_within)] {
            require(span != Some(Span(0)), key, || "it must be more than 0".into())?;
        }
        let given = [("verify", self.verify.is_some()), ("volunteers", self.is_for_volunteers())];
        let doubt = given.into_iter().find_map(|(key, is_given)| is_given.then_some(key));
        let Some(key) = doubt.or(self.app.as_ref().map(|_| "app")) else {
            return require(self.report_within.is_none(), "report_within", || {
                "it is for groups that have `volunteers`, `verify` or `app`".into()
            });
        };
        let clashes = [
            (job.kind != JobKind::Batch, "a gang or a service"),
            (job.reservation.is_some(), "a reservation"),
            (!self.may_rerun(), "`rerun = false`"),
            (self.is_fenced(), "`fence`"),
            (self.takes_whole_node(), "`whole_node`"),
            (self.pin == Some(true), "`pin`"),
            (self.bare.is_some(), "`bare`"),
            (self.image.is_some() && self.is_for_volunteers(), "`image`"),
            (self.script.is_some(), "`script`"),
        ];
        if let Some((_, what)) = clashes.into_iter().find(|&(clashes, _)| clashes) {
            return Err((key, format!("`{key}` cannot be used with {what}")));
        }
        for (stream, path) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            require(path.is_none() || doubt.is_none(), stream, || {
                format!("with `{key}`, output comes back with the result; read it with `muster logs`")
            })?;
        }
        self.verify.as_ref().map_or(Ok(()), |verify| self.check_verify(verify))
    }

    fn check_verify(&self, verify: &VerifySpec) -> Checked {
        let Rules { quorum, replicas, max_errors, max_successes, max_total, .. } = self.rules();
        let most = limits::REPLICAS;
        let faults = [
            (quorum == 0, "a quorum needs at least one result".into()),
            (replicas < quorum, format!("a quorum of {quorum} needs as many `replicas`, not {replicas}")),
            (max_successes < replicas, format!("`max_successes` must be at least the {replicas} replicas")),
            (max_successes > most, format!("a task may have {most} results at most")),
            (
                max_total < max_successes,
                format!("`max_total` must be at least `max_successes`, {max_successes}"),
            ),
            (max_total < max_errors, format!("`max_total` must be at least `max_errors`, {max_errors}")),
            (max_total > limits::RETRIES, format!("a task may have {} replicas at most", limits::RETRIES)),
            (
                quorum == 1 && (verify.adaptive == Some(true) || !verify.differ.is_empty()),
                "`adaptive` and `differ` need a quorum of at least 2".into(),
            ),
            (verify.same_version == Some(true) && self.app.is_none(), "`same_version` needs an `app`".into()),
            (
                verify.same.len() + verify.differ.len() > limits::LABELS,
                format!("`same` and `differ` may name {} labels at most", limits::LABELS),
            ),
        ];
        if let Some((_, fault)) = faults.into_iter().find(|(is_wrong, _)| *is_wrong) {
            return Err(("verify", fault));
        }
        for label in verify.same.iter().chain(&verify.differ) {
            check_name("label", label).map_err(|fault| ("verify", fault.0))?;
        }
        if let Some(label) = verify.same.iter().find(|label| verify.differ.contains(label)) {
            return Err(("verify", format!("the label {label} cannot be both the same and different")));
        }
        let check = |command| check_command(command, &Environment::default());
        verify
            .compare
            .as_ref()
            .map_or(Ok(()), check)
            .map_err(|(_, fault)| ("verify", format!("compare: {fault}")))
    }
}
