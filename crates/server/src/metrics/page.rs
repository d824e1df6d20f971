//! The answer to one scrape. It has a registry of its own, so no series outlives what it describes.

use std::sync::atomic::AtomicU64;

use prometheus_client::{
    encoding::prometheus_text,
    metrics::{
        family::Family,
        gauge::{ConstGauge, Gauge},
    },
    registry::{Metric, Registry},
};

pub(super) struct Page(Registry);

impl Page {
    pub fn new() -> Self {
        Self(Registry::with_prefix("muster"))
    }

    pub fn add(&mut self, name: &str, help: &str, metric: impl Metric) {
        self.0.register(name, help, metric);
    }

    pub fn gauge(&mut self, name: &str, help: &str, value: impl Into<f64>) {
        self.add(name, help, ConstGauge::new(value.into()));
    }

    /// One gauge for each row, which has the values of the `labels`.
    pub fn gauges<const LABELS: usize>(
        &mut self,
        name: &str,
        help: &str,
        labels: [&'static str; LABELS],
        rows: impl IntoIterator<Item = ([String; LABELS], f64)>,
    ) {
        let family = Family::<Vec<_>, Gauge<f64, AtomicU64>>::default();
        for (values, value) in rows {
            family.get_or_create(&labels.into_iter().zip(values).collect()).set(value);
        }
        self.add(name, help, family);
    }

    pub fn finish(self) -> String {
        let mut text = String::new();
        prometheus_text::encode(&mut text, &self.0).expect("a string takes anything");
        text
    }
}
