//! The flags of a job that describe an allocation, for a command that then enters it.

use clap::{Arg, Args};
use muster_model::JobSpec;

use super::{
    Submitter,
    flags::{self, GroupFlags, JobFlags},
};
use crate::exit::BadInput;

/// The keys that mean something for one interactive task. Each is also the id of its flag.
const KEYS: [&str; 14] = [
    "name",
    "priority",
    "queue",
    "reservation",
    "after",
    "env",
    "cwd",
    "cpus",
    "memory",
    "resources",
    "requires",
    "whole_node",
    "pin",
    "time",
];

#[derive(Args)]
#[command(mut_args = only_keys)]
pub struct AllocationArgs {
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    group: GroupFlags,
}

fn only_keys(flag: Arg) -> Arg {
    match flag.get_help_heading() {
        Some(_) if KEYS.contains(&flag.get_id().as_str()) => flag.help_heading("Allocation"),
        Some(_) => flag.hide(true),
        None => flag,
    }
}

impl AllocationArgs {
    /// A job that is called after `program`, with the submitter's folder and environment.
    pub fn into_spec(self, program: &str) -> Result<JobSpec, BadInput> {
        let spec = self.keep_to(&KEYS, program, "does not apply to an interactive allocation")?;
        Submitter::this_process().complete(spec).map_err(flags::blame)
    }

    /// Refuses any flag, since with the `other` there is no allocation to make.
    pub fn refuse_beside(self, other: &str) -> Result<(), BadInput> {
        self.keep_to(&[], "", &format!("describes a new allocation, and cannot be used with {other}"))
            .map(drop)
    }

    fn keep_to(self, keys: &[&str], program: &str, fault: &str) -> Result<JobSpec, BadInput> {
        let (mut spec, group) = (JobSpec::default(), self.group.into_group(vec![program.into()])?);
        self.job.apply(&mut spec);
        // Only what was given differs from the default, so no second list of the flags is needed.
        let (unset, given) =
            (serde_json::json!(JobSpec::default()), [serde_json::json!(spec), serde_json::json!(group)]);
        let given = given.iter().filter_map(|table| table.as_object()).flatten();
        let mut strays = given.filter(|(key, value)| unset[key] != **value && !keys.contains(&key.as_str()));
        if let Some(flag) = strays
            .find_map(|(key, value)| flags::flag_for(value.as_str().filter(|_| key == "kind").unwrap_or(key)))
        {
            return Err(BadInput(format!("{flag} {fault}")));
        }
        spec.groups.0.push((muster_model::GroupSpec::DEFAULT_NAME.into(), group));
        Ok(spec)
    }
}
