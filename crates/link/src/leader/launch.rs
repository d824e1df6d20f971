//! An assignment of the ledger's, as the launch and the grants that an agent is sent.

use muster_model::{
    Assignment, OsText, Ticket, Tickets,
    wire::{Grant, Launch, ToAgent},
};

/// Entries in one grant, which keeps it well within a frame.
const ENTRY_BYTES_PER_GRANT: usize = 1 << 20;

pub(super) fn launch(Assignment { group, recipe, .. }: &Assignment) -> Launch {
    let (name, spec) = &recipe.spec.groups.0[group.number as usize];
    let cwd = match (&recipe.spec.cwd, &spec.cwd) {
        (Some(job), Some(own)) => {
            Some(std::path::Path::new(job.as_os_str()).join(own.as_os_str()).into_os_string().into())
        }
        (job, own) => own.as_ref().or(job.as_ref()).cloned(),
    };
    Launch {
        group: *group,
        group_name: name.clone(),
        account: recipe.account.clone(),
        argv: recipe.spec.command_of(spec).argv(),
        environment: recipe.environment,
        variables: spec.env.clone(),
        cwd,
        request: spec.request(),
        time: spec.time,
        grace: spec.grace_period(),
        fence: spec.is_fenced(),
        stdout: spec.stdout.clone(),
        stderr: spec.stderr.clone(),
        signal: spec.signal.unwrap_or_default(),
        warn: spec.warn,
        whole_node: spec.takes_whole_node(),
        image: spec.image.clone(),
        bare: spec.bare,
        warning: spec.warn_signal.map(|signal| (signal, spec.warn_to.unwrap_or_default())),
        staging: spec.staging().map(Box::new),
        script: spec.script.clone(),
        append: spec.append,
        first_only: spec.first_only,
        task_env: spec.task_env.clone(),
    }
}

/// The message that grants a service's process.
pub(super) fn process(assignment: Assignment) -> Option<ToAgent> {
    let (grant, launch) = (grants(&assignment).next()?, launch(&assignment));
    let brief = assignment.brief?;
    let warn = launch.warn.filter(|&warn| brief.time.is_some_and(|time| warn < time));
    Some(ToAgent::Process(
        grant,
        Launch { request: brief.request.clone(), time: brief.time, warn, ..launch }.into(),
        brief,
    ))
}

/// Cuts an assignment wherever its indices stop being evenly spaced or its entries grow too large.
pub(super) fn grants(assignment: &Assignment) -> impl Iterator<Item = Grant> {
    let &Assignment { lane, width, tickets, group, position, attempt, ref binding, ref recipe, .. } =
        assignment;
    let spec = &recipe.spec.groups.0[group.number as usize].1;
    let end = position + tickets.count;
    let mut next = position;
    std::iter::from_fn(move || {
        let start = (next < end).then_some(next)?;
        let first_index = spec.index_at(start);
        let index_step = if start + 1 < end { spec.index_at(start + 1) - first_index } else { 1 };
        let mut entries: Vec<OsText> = Vec::new();
        if let Some(all) = &spec.entries {
            let mut bytes = 0;
            while next < end && bytes < ENTRY_BYTES_PER_GRANT {
                bytes += all[next as usize].0.len();
                entries.push(all[next as usize].clone());
                next += 1;
            }
        } else {
            next = (start + 1..end)
                .find(|&at| spec.index_at(at) - spec.index_at(at - 1) != index_step)
                .unwrap_or(end);
        }
        let tickets =
            Tickets { first: Ticket(tickets.first.0 + u64::from(start - position)), count: next - start };
        Some(Grant {
            lane,
            width,
            tickets,
            group,
            first_index,
            index_step,
            attempt,
            entries,
            binding: binding.clone(),
        })
    })
}
