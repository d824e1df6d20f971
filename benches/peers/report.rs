//! The table of figures, targets and verdicts.

use crate::series::Series;

const HEADINGS: [&str; 6] = ["Work", "Muster", "Beside", "Ratio", "Target", "Verdict"];
const ABSENT: &str = "-";

#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
}

impl Target {
    fn show(self, bound: impl Fn(f64) -> String) -> String {
        match self {
            Self::AtLeast(least) => format!("at least {}", bound(least)),
            Self::AtMost(most) => format!("at most {}", bound(most)),
        }
    }

    fn verdict(self, value: Option<f64>) -> &'static str {
        match (self, value) {
            (_, None) => "unknown",
            (Self::AtLeast(least), Some(value)) if value >= least => "met",
            (Self::AtMost(most), Some(value)) if value <= most => "met",
            _ => "MISSED",
        }
    }
}

pub struct Row {
    work: String,
    muster: String,
    beside: String,
    ratio: String,
    target: String,
    verdict: &'static str,
}

impl Row {
    /// A row whose target bounds Muster's own figure.
    pub fn absolute(work: impl Into<String>, muster: &Series, target: Target) -> Self {
        Self {
            work: work.into(),
            muster: figure(muster),
            beside: ABSENT.into(),
            ratio: ABSENT.into(),
            target: target.show(|bound| muster.unit.show(bound)),
            verdict: target.verdict(muster.median()),
        }
    }

    /// A row whose target bounds Muster's figure divided by the `other`.
    pub fn relative(work: impl Into<String>, muster: &Series, other: &Series, target: Target) -> Self {
        Self {
            target: target.show(|bound| format!("{bound}×")),
            verdict: target.verdict(ratio(muster, other)),
            ..Self::absolute(work, muster, target).beside(muster, other)
        }
    }

    /// A row that has no target, only the `other` figure for comparison.
    pub fn compared(work: impl Into<String>, muster: &Series, other: &Series) -> Self {
        let row = Self::absolute(work, muster, Target::AtLeast(0.0)).beside(muster, other);
        Self { target: ABSENT.into(), verdict: ABSENT, ..row }
    }

    /// Adds a figure for comparison.
    pub fn beside(self, muster: &Series, other: &Series) -> Self {
        Self {
            beside: format!("{}: {}", other.name, figure(other)),
            ratio: ratio(muster, other).map_or(ABSENT.into(), |ratio| format!("{ratio:.3}×")),
            ..self
        }
    }

    fn cells(&self) -> [&str; HEADINGS.len()] {
        [&self.work, &self.muster, &self.beside, &self.ratio, &self.target, self.verdict]
    }
}

fn figure(series: &Series) -> String {
    series.median().map_or("left out".into(), |median| series.unit.show(median))
}

fn ratio(muster: &Series, other: &Series) -> Option<f64> {
    Some(muster.median()? / other.median()?)
}

pub fn table(rows: &[Row]) -> String {
    let lines: Vec<_> = [HEADINGS].into_iter().chain(rows.iter().map(Row::cells)).collect();
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
    let show = |line: &[&str; HEADINGS.len()]| {
        let cells = line.iter().enumerate().map(|(column, cell)| format!("{cell:<0$}  ", width(column)));
        format!("{}\n", cells.collect::<String>().trim_end())
    };
    lines.iter().map(show).collect()
}
