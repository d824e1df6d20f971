//! `--dependency`, as the jobs that a job follows.

use anyhow::{Context, Result, bail, ensure};
use muster_model::JobSpec;

use crate::{options::Given, values::JobRef};

pub fn apply(given: &Given, job: &mut JobSpec) -> Result<()> {
    given.value("kill-on-invalid-dep", |answer| {
        ensure!(answer.eq_ignore_ascii_case("yes"), "Muster always cancels a job that can never start");
        Ok(())
    })?;
    given.value("dependency", |list| read(list, job)).map(drop)
}

/// Notes the jobs of `list` in `job`.
fn read(list: &str, job: &mut JobSpec) -> Result<()> {
    ensure!(!list.contains('?'), "alternatives with `?` are not supported by Muster");
    for term in list.to_lowercase().split(',') {
        let (kind, ids) = term.split_once(':').unwrap_or(("afterany", term));
        let followed = match kind {
            _ if term == "singleton" => {
                job.singleton = Some(true);
                continue;
            }
            "after" if ids.contains('+') => bail!("a delay after the start is not supported by Muster"),
            "after" => job.after_start.get_or_insert_default(),
            "afterok" => &mut job.after,
            "afterany" => job.after_any.get_or_insert_default(),
            "afternotok" => job.after_failure.get_or_insert_default(),
            _ => bail!(
                "{kind} is not supported by Muster; after, afterok, afterany, afternotok and singleton are"
            ),
        };
        for id in ids.split(':') {
            let other = Some(id.parse::<JobRef>()?).filter(|other| other.tasks.is_none());
            followed
                .push(other.context("a job can follow a whole array on Muster, and not one task of it")?.job);
        }
    }
    Ok(())
}
