//! The Standard Workload Format: one job to a line, in 18 fields, under a header of `;` comments.

use muster_model::{ParseError, Span};

/// Fields are numbered from 1, as the format's description does.
const FIELDS: usize = 18;
const SUBMITTED: usize = 2;
const RUN_TIME: usize = 4;
const PROCESSORS_GIVEN: usize = 5;
const PROCESSORS_ASKED: usize = 8;
const TIME_ASKED: usize = 9;
const USER: usize = 12;
/// No time or count is larger: a century of seconds, and then some.
const LARGEST: f64 = 4e9;

/// A workload log.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Trace {
    /// The size of its machine, if the header gives it.
    pub processors: Option<u32>,
    /// Its jobs, in order of submission.
    pub jobs: Vec<TracedJob>,
    /// How many rows lack a submit time, a run time or a size.
    pub incomplete: u64,
}

/// One row of a log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TracedJob {
    /// When it was submitted, from the start of the log.
    pub submitted: Span,
    /// How long it ran.
    pub ran: Span,
    /// How many processors it asked for.
    pub processors: u32,
    /// How long it asked for, if that is known.
    pub asked: Option<Span>,
    /// Its owner's number, if that is known.
    pub user: Option<u32>,
}

impl std::str::FromStr for Trace {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (mut trace, mut nodes) = (Self::default(), None);
        let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
        for (number, line) in (1..).zip(lines.map(str::trim)) {
            if let Some(comment) = line.strip_prefix(';') {
                trace.processors = trace.processors.or(header(comment, "MaxProcs"));
                nodes = nodes.or(header(comment, "MaxNodes"));
            } else if !line.is_empty() {
                match row(line).map_err(|fault| ParseError(format!("line {number}: {fault}")))? {
                    Some(job) => trace.jobs.push(job),
                    None => trace.incomplete += 1,
                }
            }
        }
        if trace.jobs.is_empty() {
            return Err(ParseError("it holds no job with a submit time, a run time and a size".into()));
        }
        trace.jobs.sort_by_key(|job| job.submitted);
        Ok(Self { processors: trace.processors.or(nodes), ..trace })
    }
}

fn header(comment: &str, wanted: &str) -> Option<u32> {
    let (_, value) = comment.split_once(':').filter(|(key, _)| key.trim().eq_ignore_ascii_case(wanted))?;
    value.split_whitespace().next()?.parse().ok().filter(|&count| count > 0)
}

/// The job on one line, unless it lacks something that a replay needs.
fn row(line: &str) -> Result<Option<TracedJob>, String> {
    let fields: Vec<_> = line.split_whitespace().take(FIELDS + 1).collect();
    if fields.len() < FIELDS {
        return Err(format!(
            "a job has {FIELDS} fields with spaces between them, and this line has {}",
            fields.len()
        ));
    }
    let field = |number: usize| match fields[number - 1].parse::<f64>() {
        Ok(value) if (0.0..=LARGEST).contains(&value) => Ok(Some(value)),
        Ok(-1.0) => Ok(None),
        _ => {
            let text: String = fields[number - 1].chars().take(40).collect();
            Err(format!(
                "field {number} is {text:?}, and must be a number from 0 to {LARGEST}, or -1 if unknown"
            ))
        }
    };
    let positive = |number| field(number).map(|value| value.filter(|&value| value > 0.0));
    let span = Span::from_seconds;
    let (submitted, ran, asked, user) =
        (field(SUBMITTED)?, field(RUN_TIME)?, positive(TIME_ASKED)?, field(USER)?);
    let processors = positive(PROCESSORS_ASKED)?.or(positive(PROCESSORS_GIVEN)?);
    Ok(submitted.zip(ran).zip(processors).map(|((submitted, ran), processors)| TracedJob {
        submitted: span(submitted),
        ran: span(ran),
        processors: processors.ceil() as u32,
        asked: asked.map(span),
        user: user.map(|user| user as u32),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOG: &str = "; MaxNodes: 2\n; MaxProcs: 4\n\
        2 30 -1 5 1 -1 -1 -1 -1 -1 1 -1 -1 -1 -1 -1 -1 -1\n\
        1 10 -1 20.5 1 0.5 -1 3 60 -1 1 7 -1 -1 -1 -1 -1 -1\n\
        3 40 -1 -1 1 -1 -1 -1 -1 -1 1 -1 -1 -1 -1 -1 -1 -1\n";

    #[test]
    fn a_log_is_read_however_it_was_saved() {
        let trace: Trace = LOG.parse().unwrap();
        let (ran, asked) = (Span::millis(20_500), Some(Span::seconds(60)));
        assert_eq!(
            trace.jobs[0],
            TracedJob { submitted: Span::seconds(10), ran, processors: 3, asked, user: Some(7) }
        );
        assert_eq!((trace.processors, trace.jobs.len(), trace.incomplete), (Some(4), 2, 1));
        let saved = format!("\u{feff}{}\r\n", LOG.replace('\n', " \r\n\r\n").replace(" -1", "\t-1"));
        assert_eq!(LOG.replace('\n', "\r").parse().as_ref(), Ok(&trace));
        assert_eq!(saved.parse(), Ok(trace));
    }

    #[test]
    fn a_fault_is_named_with_its_line() {
        for (text, fault) in [
            (LOG.replace("20.5", "soon"), "line 4: field 4 is \"soon\""),
            (LOG.replace("20.5", "NaN"), "line 4: field 4"),
            (LOG.replace("2 30", "2 -30"), "line 3: field 2"),
            (LOG.replace(' ', ","), "line 3: a job has 18 fields"),
            ("; MaxProcs: 4".into(), "it holds no job"),
        ] {
            assert!(text.parse::<Trace>().unwrap_err().0.starts_with(fault), "{fault}");
        }
    }
}
