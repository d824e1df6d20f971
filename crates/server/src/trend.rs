//! A bounded record of the cluster's use over time. Every server samples its own replica, so the record
//! outlasts a leader and costs the log nothing. It is kept in memory.

use std::{collections::VecDeque, sync::Arc};

use anyhow::Result;
use muster_ledger::Ledger;
use muster_model::{
    Span, Timestamp,
    api::{Trend, TrendPoint},
    limits::{TREND_PERIOD, TREND_POINTS},
};
use parking_lot::Mutex;

use crate::context::Context;

/// The first is also the time between samples. They cover an hour, a day and the longest period.
const STEPS: [Span; 3] = [Span::seconds(5), Span::seconds(120), Span(TREND_PERIOD.0 / TREND_POINTS as u64)];

/// One series for each of [`STEPS`].
#[derive(Default)]
pub(crate) struct Trends(Mutex<[Series; STEPS.len()]>);

#[derive(Default)]
struct Series {
    points: VecDeque<TrendPoint>,
    /// How many samples the last point is the mean of.
    samples: u32,
}

impl Series {
    fn add(&mut self, sample: &TrendPoint, step: Span) {
        let time = Timestamp(sample.time.0 - sample.time.0 % step.0);
        // After the clock has stepped back, what seems to lie ahead must go, or the order would break.
        while self.points.pop_back_if(|last| last.time > time).is_some() {}
        match self.points.back_mut().filter(|last| last.time == time) {
            Some(last) => {
                self.samples += 1;
                blend(last, sample.clone(), 1.0 / f64::from(self.samples));
            }
            None => {
                if self.points.len() == TREND_POINTS {
                    self.points.pop_front();
                }
                self.points.push_back(TrendPoint { time, ..sample.clone() });
                self.samples = 1;
            }
        }
    }
}

/// Moves `mean` towards `sample`, which has that `weight` in the result.
fn blend(mean: &mut TrendPoint, sample: TrendPoint, weight: f64) {
    for (old, mut new) in [(&mut mean.offered, sample.offered), (&mut mean.held, sample.held)] {
        old.scale(1.0 - weight);
        new.scale(weight);
        old.merge(&new);
    }
    mean.tasks_running += (sample.tasks_running - mean.tasks_running) * weight;
    mean.tasks_pending += (sample.tasks_pending - mean.tasks_pending) * weight;
}

impl Trends {
    fn add(&self, sample: &TrendPoint) {
        self.0.lock().iter_mut().zip(STEPS).for_each(|(series, step)| series.add(sample, step));
    }

    /// The points of the `period` before `now` that come `after` a time, in the finest step that covers it.
    pub fn over(&self, period: Span, now: Timestamp, after: Option<Timestamp>) -> Option<Trend> {
        let number = STEPS.iter().position(|step| period.0 <= step.0 * TREND_POINTS as u64)?;
        let is_wanted = |point: &&TrendPoint| now - point.time <= period && Some(point.time) > after;
        let points = self.0.lock()[number].points.iter().filter(is_wanted).cloned().collect();
        Some(Trend { step: STEPS[number], points })
    }
}

fn sample(ledger: &Ledger, time: Timestamp) -> TrendPoint {
    let jobs = ledger.job_totals();
    let mut point = TrendPoint {
        time,
        tasks_running: jobs.tasks_running as f64,
        tasks_pending: jobs.tasks_pending as f64,
        ..TrendPoint::default()
    };
    point.offered.accrue(ledger.capacity(), 1.0);
    ledger.queues().for_each(|(_, queue)| point.held.accrue(&queue.holding.held, 1.0));
    point
}

/// Takes a sample at each step, for as long as this server is in touch with a leader.
pub(crate) async fn record(context: Arc<Context>) -> Result<()> {
    loop {
        let (now, has_leader) = (context.now(), context.directory.borrow().leader.is_some());
        if has_leader {
            let point = sample(&context.replica.ledger(), now);
            context.trends.add(&point);
        }
        // In the middle of the next step, so that a little jitter skips none.
        tokio::time::sleep(Span(STEPS[0].0 * 3 / 2 - now.0 % STEPS[0].0).into()).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Timestamp {
        Timestamp(Span::seconds(seconds).0)
    }

    fn running(seconds: u64, tasks: f64) -> TrendPoint {
        let mut point = TrendPoint { time: at(seconds), tasks_running: tasks, ..TrendPoint::default() };
        point.held.cpus = 2.0 * tasks;
        point
    }

    #[test]
    fn longer_periods_have_means_and_the_record_stays_bounded() {
        let (trends, end) = (Trends::default(), 8 * 86_400);
        for seconds in (0..end).step_by(5) {
            trends.add(&running(seconds, if seconds % 10 == 0 { 0.0 } else { 6.0 }));
        }
        assert!(trends.0.lock().iter().all(|series| series.points.len() == TREND_POINTS));
        let over = |seconds, after| trends.over(Span::seconds(seconds), at(end), after);

        let minute = over(60, None).unwrap().points;
        assert_eq!(Vec::from_iter(minute.iter().map(|point| point.tasks_running)), [0.0, 6.0].repeat(6));
        assert_eq!(over(60, Some(minute[9].time)).unwrap().points, minute[10..]);

        let day = over(86_400, None).unwrap();
        assert_eq!((day.step, day.points.len()), (STEPS[1], TREND_POINTS));
        let is_mean = |it: &TrendPoint| (it.tasks_running - 3.0).abs() + (it.held.cpus - 6.0).abs() < 1e-9;
        assert!(day.points.iter().all(is_mean));
        assert_eq!(over(7 * 86_400 + 1, None), None);
    }

    #[test]
    fn points_stay_in_order_when_the_clock_steps_back() {
        let trends = Trends::default();
        [0, 5, 500, 505, 10].into_iter().for_each(|seconds| trends.add(&running(seconds, 1.0)));
        let points = trends.over(Span::seconds(600), at(10), None).unwrap().points;
        assert_eq!(Vec::from_iter(points.iter().map(|point| point.time)), [0, 5, 10].map(at));
    }
}
