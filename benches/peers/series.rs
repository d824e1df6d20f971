//! Repeated measurements of one thing.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    PerSecond,
    Seconds,
    Bytes,
    BytesPerSecond,
    Cores,
    Count,
    Ratio,
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        const MIB: f64 = (1 << 20) as f64;
        match self {
            Self::PerSecond => format!("{value:.0}/s"),
            Self::Seconds if value < 1e-4 => format!("{:.1} µs", value * 1e6),
            Self::Seconds if value < 1.0 => format!("{:.2} ms", value * 1e3),
            Self::Seconds => format!("{value:.2} s"),
            Self::Bytes if value.abs() < 1024.0 => format!("{value:.1} B"),
            Self::Bytes => format!("{:.2} MiB", value / MIB),
            Self::BytesPerSecond => format!("{:.0} MiB/s", value / MIB),
            Self::Cores => format!("{value:.3} cores"),
            Self::Ratio => format!("{value:.2}"),
            Self::Count => format!("{value:.0}"),
        }
    }
}

pub struct Series {
    pub name: String,
    pub unit: Unit,
    values: Vec<f64>,
}

impl Series {
    pub fn new(name: impl Into<String>, unit: Unit) -> Self {
        Self { name: name.into(), unit, values: Vec::new() }
    }

    /// A series of one value that was not measured here.
    pub fn given(name: impl Into<String>, unit: Unit, value: f64) -> Self {
        Self { values: vec![value], ..Self::new(name, unit) }
    }

    /// Adds a value and prints it, which shows both progress and noise.
    pub fn record(&mut self, value: f64) {
        eprintln!("  {:<36}{:>12}", self.name, self.unit.show(value));
        self.values.push(value);
    }

    pub fn median(&self) -> Option<f64> {
        median(self.values.clone())
    }

    /// The median, turned so that less is better.
    pub fn cost(&self) -> Option<f64> {
        self.median().map(|median| if self.unit == Unit::PerSecond { median.recip() } else { median })
    }
}

pub fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let lower = values.len().checked_sub(1)? / 2;
    Some(values[lower].midpoint(values[values.len() / 2]))
}
