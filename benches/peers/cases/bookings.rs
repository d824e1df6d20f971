//! Reservations on the shipped ledger and scheduler, in virtual time: admission, and a month of mixed load.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use fastrand::Rng;
use jiff::tz::TimeZone;
use muster_ledger::Record;
use muster_model::{
    AttemptState, JobId, JobSpec, ReservationId, ReservationSpec, Span, Timestamp, UserId, wire::Hello,
};
use muster_scheduler::{Planner, QuarantineRules, Request};
use muster_sim::{Policy, Rig};
use rustix::time::{ClockId, clock_gettime};
use serde_json::{Value, json};

use crate::{
    report::{Row, Target::AtMost},
    series::{
        Series,
        Unit::{Count, Ratio, Seconds},
    },
};

const HOUR: u64 = 3_600;
const DAY: u64 = 24 * HOUR;
const MONTH: u64 = 30 * DAY;
const CPUS_EACH: u64 = 32;
const USERS: usize = 50;

const ADMISSION_NODES: usize = 1_000;
const ADMISSIONS: usize = 2_000;

const MONTH_NODES: usize = 32;
/// The work that is offered, as a part of what the nodes could do.
const OFFERED_LOAD: f64 = 0.9;
/// One job in this many is booked.
const BOOKED_ONE_IN: u32 = 5;

fn second(second: u64) -> Timestamp {
    Timestamp(0) + Span::seconds(second)
}

fn cluster(nodes: usize) -> Result<(Rig, Vec<UserId>)> {
    let mut rig = Rig::new(Policy::Fair, QuarantineRules::default(), Timestamp(0))?;
    for number in 0..nodes {
        let capacity = format!("cpus={CPUS_EACH},memory=128G").parse()?;
        rig.add_node(Hello { name: format!("n{number}"), capacity, ..Hello::default() })?;
    }
    let users = (0..USERS).map(|number| rig.add_user(&format!("u{number}"))).collect::<Result<_, _>>()?;
    Ok((rig, users))
}

fn request(id: ReservationId, by: UserId, [arrival, deadline]: [u64; 2], stage: Value) -> Result<Request> {
    let (arrival, deadline, stages) =
        (Some(second(arrival)), second(deadline), vec![serde_json::from_value(stage)?]);
    let spec = ReservationSpec { arrival, deadline, stages, ..ReservationSpec::default() };
    Ok(Request { id, by, spec, zone: TimeZone::UTC, is_update: false, planner: Planner::Flattening })
}

fn some_id(random: &mut Rng) -> ReservationId {
    ReservationId::of(std::array::from_fn(|_| random.u8(..)))
}

/// Up to 32 tasks of up to a whole node, for up to 12 hours, in a window of up to two days within a month.
fn some_request(random: &mut Rng, users: &[UserId]) -> Result<Request> {
    let (arrival, duration) = (random.u64(..MONTH), random.u64(HOUR / 4..12 * HOUR));
    let (count, cpus) = (1 << random.u32(..6), 1 << random.u32(..6));
    let gang = if random.u8(..4) == 0 { 1 } else { count };
    let stage = json!({"count": count, "gang": gang, "cpus": cpus, "memory": format!("{}G", 2 * cpus), "duration": duration});
    let window = [arrival, arrival + duration + random.u64(..36 * HOUR)];
    request(some_id(random), users[random.usize(..users.len())], window, stage)
}

/// Admission waits for nothing, and unlike the clock on the wall, this leaves out other programs' turns.
fn cpu_seconds() -> f64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// The time to plan a request and apply it, at the 99th percentile, among so many `bookings`.
fn admission_time(bookings: usize) -> Result<f64> {
    let ((mut rig, users), mut random) = (cluster(ADMISSION_NODES)?, Rng::with_seed(1));
    for _ in 0..bookings {
        rig.reserve(&some_request(&mut random, &users)?)?;
    }
    let mut times = Vec::new();
    for _ in 0..ADMISSIONS {
        let (request, start) = (some_request(&mut random, &users)?, cpu_seconds());
        rig.reserve(&request)?;
        times.push(cpu_seconds() - start);
        rig.apply(muster_ledger::Command::Unbook(request.id))?;
    }
    times.sort_by(f64::total_cmp);
    Ok(times[ADMISSIONS * 99 / 100])
}

pub fn admission() -> Result<Vec<Row>> {
    let (mut few, mut many) =
        (Series::new("1,000 bookings", Seconds), Series::new("10,000 bookings", Seconds));
    for _ in 0..super::ROUNDS {
        few.record(admission_time(1_000)?);
        many.record(admission_time(10_000)?);
    }
    let work = "Admission among 10,000 bookings on 1,000 nodes, p99";
    Ok(vec![Row::absolute(work, &many, AtMost(0.005)), Row::relative(work, &many, &few, AtMost(3.0))])
}

/// A job of the month. One that is booked is asked for a day ahead, to be run within the day after it is due.
struct Work {
    due: u64,
    owner: usize,
    group: Value,
    is_gang: bool,
    length: u64,
    is_booked: bool,
}

fn month_of_work(seed: u64) -> Vec<Work> {
    let (mut random, mut all, mut offered) = (Rng::with_seed(seed), Vec::new(), 0);
    while (offered as f64) < OFFERED_LOAD * (MONTH_NODES as u64 * CPUS_EACH * MONTH) as f64 {
        let (count, cpus) = (1u64 << random.u32(..5), 1u64 << random.u32(..6));
        // From ten minutes to a day, evenly in the logarithm.
        let length = (600.0 * 144f64.powf(random.f64())) as u64;
        let time = length + random.u64(..length);
        let group = json!({"command": "true", "count": count, "cpus": cpus, "time": time, "rerun": random.u8(..10) > 0});
        let (due, owner) = (DAY + random.u64(..MONTH), random.usize(..USERS));
        all.push(Work {
            due,
            owner,
            group,
            is_gang: random.bool(),
            length,
            is_booked: random.u32(..BOOKED_ONE_IN) == 0,
        });
        offered += count * cpus * length;
    }
    all
}

struct Outcome {
    /// The part of the month's cpu time that went to attempts that succeeded.
    utilization: f64,
    accepted: usize,
    late: usize,
}

fn play(work: &[Work], with_bookings: bool) -> Result<Outcome> {
    let ((mut rig, users), mut random) = (cluster(MONTH_NODES)?, Rng::with_seed(2));
    rig.is_stubborn = true;
    let mut agenda: Vec<_> = work.iter().map(|it| (it.due, false, it)).collect();
    agenda.extend(work.iter().filter(|it| it.is_booked && with_bookings).map(|it| (it.due - DAY, true, it)));
    agenda.sort_by_key(|&(time, ..)| time);
    let (mut cpus_of, mut promised, mut booked) = (BTreeMap::new(), BTreeMap::new(), BTreeSet::new());
    for (time, is_booking, it) in agenda {
        rig.run_until(second(time));
        let kind = if it.is_gang { "gang" } else { "batch" };
        let mut spec: JobSpec = serde_json::from_value(json!({"kind": kind, "groups": {"main": it.group}}))?;
        let (key, mut start) = ((it.due, it.owner, it.length), None);
        if is_booking {
            let stage =
                json!({"count": it.group["count"], "cpus": it.group["cpus"], "duration": it.group["time"]});
            let request = request(some_id(&mut random), users[it.owner], [it.due, it.due + DAY], stage)?;
            let Ok(booking) = rig.reserve(&request) else { continue };
            (spec.reservation, start) = (Some(request.id), Some(booking.extent(0).start));
            booked.insert(key);
        } else if booked.contains(&key) {
            continue;
        }
        let cpus = spec.groups.0[0].1.request().cpus;
        let job = rig.submit(users[it.owner], spec, Span::seconds(it.length))?;
        cpus_of.insert(job, cpus.0 as f64 / 1e3);
        promised.extend(start.map(|start| (job, start)));
        rig.settle();
    }
    while let Some(next) = rig.next_event().filter(|_| rig.ledger.jobs(..).next().is_some()) {
        rig.run_until(next + Span::seconds(DAY));
    }
    ensure!(rig.ledger.jobs(..).next().is_none(), "some work was never done");
    Ok(judge(&rig.records, &cpus_of, &promised))
}

fn judge(
    records: &[Record],
    cpus_of: &BTreeMap<JobId, f64>,
    promised: &BTreeMap<JobId, Timestamp>,
) -> Outcome {
    let (month, mut used, mut late) = (second(DAY)..second(DAY + MONTH), 0.0, BTreeSet::new());
    for record in records {
        let Record::Attempt(group, attempt) = record else { continue };
        let within = (attempt.started + attempt.ending.ran).min(month.end) - attempt.started.max(month.start);
        let is_useful = attempt.ending.state == AttemptState::Succeeded;
        used += if is_useful { cpus_of[&group.job] * within.0 as f64 / 1e6 } else { 0.0 };
        let is_late = |&start: &Timestamp| attempt.started - start > Span::seconds(1);
        late.extend(promised.get(&group.job).is_some_and(is_late).then_some(group.job));
    }
    let utilization = used / (MONTH_NODES as u64 * CPUS_EACH * MONTH) as f64;
    Outcome { utilization, accepted: promised.len(), late: late.len() }
}

pub fn month() -> Result<Vec<Row>> {
    let (mut late, mut lost) = (0, Series::new("points of utilization lost", Ratio));
    for seed in 0..super::ROUNDS as u64 {
        let work = month_of_work(seed);
        let (plain, booked) = (play(&work, false)?, play(&work, true)?);
        Series::new("bookings accepted", Count).record(booked.accepted as f64);
        Series::new("utilization without them, %", Ratio).record(100.0 * plain.utilization);
        lost.record(100.0 * (plain.utilization - booked.utilization));
        late += booked.late;
    }
    Ok(vec![
        Row::absolute(
            "A month of mixed load: bookings that started late",
            &Series::given("Muster", Count, late as f64),
            AtMost(0.0),
        ),
        Row::absolute("A month of mixed load: points of utilization lost", &lost, AtMost(3.0)),
    ])
}
