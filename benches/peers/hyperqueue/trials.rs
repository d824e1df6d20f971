//! HyperQueue's figure for one kind of work: that of its fastest release here, or else a reference.

use anyhow::{Context, Result};

use super::{HyperQueue, Release};
use crate::{
    floor,
    series::{Series, Unit},
};

/// The floor, in processes a second, of the machine that gave the reference figures.
const REFERENCE_FLOOR: f64 = 4_010.0;
const PROCESSES_FOR_SCALE: u32 = 5_000;

pub struct Trials<'a> {
    unit: Unit,
    releases: Vec<(&'a Release, Series)>,
}

impl<'a> Trials<'a> {
    pub fn new(releases: &'a [Release], unit: Unit) -> Self {
        let releases = releases.iter().map(|release| (release, Series::new(&release.name, unit)));
        Self { unit, releases: releases.collect() }
    }

    /// Measures each release once on a new cluster, which must have finished `tasks` by the end.
    pub async fn round(
        &mut self,
        tasks: u32,
        measure: impl AsyncFn(&HyperQueue) -> Result<f64>,
    ) -> Result<()> {
        for (release, series) in &mut self.releases {
            let hq = HyperQueue::start(release).await?;
            let figure = measure(&hq).await?;
            hq.expect_succeeded(tasks).await?;
            series.record(figure);
        }
        Ok(())
    }

    /// The fastest release's figures. With none here, the `reference` scaled to this machine by its
    /// `floor`, which is measured now if the case has not.
    pub fn fastest(self, reference: f64, floor: Option<&Series>) -> Result<Series> {
        let measured = self.releases.into_iter().filter_map(|(_, series)| Some((series.cost()?, series)));
        if let Some((_, series)) = measured.min_by(|(one, _), (other, _)| one.total_cmp(other)) {
            return Ok(series);
        }
        let floor = match floor {
            Some(series) => series.median().context("the floor was not measured")?,
            None => floor::rate(PROCESSES_FOR_SCALE)?,
        };
        let speed = floor / REFERENCE_FLOOR;
        let scaled = if self.unit == Unit::PerSecond { reference * speed } else { reference / speed };
        Ok(Series::given("HyperQueue, scaled reference", self.unit, scaled))
    }
}
