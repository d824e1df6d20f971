//! Jobs of every shape.

use fastrand::Rng;
use muster_model::{Cpus, Environment, GroupSpec, Groups, JobId, JobKind, JobSpec, Size, Span};

use crate::{dice::Dice, machine::SMALLEST, program::Program};

/// A job, which may follow one of the `earlier` ones.
pub fn job(earlier: &[JobId], dice: &mut Rng) -> JobSpec {
    if dice.one_in(6) {
        return gang(dice);
    }
    // One numbering for the whole job, so that its groups can be paired task by task.
    let numbering = numbering(dice);
    let groups = (0..dice.choice([1, 1, 2, 3]).unwrap_or(1)).map(|number| {
        let mut some_earlier = || (0..number).filter(|_| dice.one_in(3)).map(group_name).collect();
        let (after, after_each) = (some_earlier(), some_earlier());
        (group_name(number), GroupSpec { after, after_each, ..group(numbering.clone(), dice) })
    });
    let spec = JobSpec {
        groups: Groups(groups.collect()),
        after: dice.sometimes(5, |dice| dice.choice(earlier).copied()).flatten().into_iter().collect(),
        priority: dice.i32(0..3),
        env: Environment([("FLAVOUR".into(), dice.u8(..3).to_string().as_str().into())].into()),
        ..JobSpec::default()
    };
    if spec.check().is_ok() { spec } else { job(earlier, dice) }
}

/// One that fits the smallest machine, with as many more members as there is room for.
fn gang(dice: &mut Rng) -> JobSpec {
    let members = GroupSpec { count: Some(dice.u32(2..7)), min_count: Some(2), ..GroupSpec::default() };
    let members =
        GroupSpec { cpus: None, memory: None, retries: None, max_running: None, ..group(members, dice) };
    let (groups, restarts) = (Groups(vec![(group_name(0), members)]), Some(dice.u16(..3)));
    JobSpec { kind: JobKind::Gang, groups, restarts, priority: dice.i32(0..3), ..JobSpec::default() }
}

fn group_name(number: u32) -> String {
    format!("g{number}")
}

fn numbering(dice: &mut Rng) -> GroupSpec {
    let mut spec = GroupSpec::default();
    match dice.u8(..6) {
        0 => {}
        1 => spec.array = "1-9:2,20-23,40".parse().ok(),
        2 => spec.entries = Some((0..dice.u8(1..8)).map(|at| at.to_string().as_str().into()).collect()),
        _ => spec.count = Some(dice.u32(2..16)),
    }
    spec
}

fn group(numbering: GroupSpec, dice: &mut Rng) -> GroupSpec {
    GroupSpec {
        command: program(numbering.tasks(), dice).command(),
        cpus: dice.sometimes(3, |dice| Cpus(SMALLEST.cpus.0 * dice.u64(1..=4) / 4)),
        memory: dice.sometimes(4, |dice| Size(SMALLEST.memory.0 / dice.u64(1..=2))),
        time: dice.sometimes(8, |dice| Span::millis(dice.u64(1..2_000))),
        retries: dice.sometimes(3, |dice| dice.u16(1..3)),
        rerun: dice.sometimes(5, |_| false),
        fence: dice.sometimes(3, |_| true),
        max_running: dice.sometimes(5, |dice| dice.u32(1..4)),
        ..numbering
    }
}

/// Short tasks get successors, and long ones outlast a node's time-out.
fn program(tasks: u32, dice: &mut Rng) -> Program {
    let longest = match dice.u8(..16) {
        0 if tasks < 4 => return Program::ENDLESS,
        0..6 if tasks < 8 => Span::seconds(12),
        6..10 => Span::millis(600),
        _ => Span::millis(20),
    };
    Program { longest, failures_percent: if dice.one_in(3) { 20 } else { 0 } }
}
