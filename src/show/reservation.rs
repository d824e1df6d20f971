//! Reservations: one in full, and many on a timeline.

use std::{ops::Range, time::SystemTime};

use muster_model::{
    Resources, Span, Stage, Timestamp,
    api::{AllocationStep, ReservationState, ReservationView},
};

use super::{
    listing::{Row, fields, grid, table},
    words::{commas, line, local_time, or_dash, percent, plural, resources},
};

/// The timeline's width in columns: what the terminal leaves, within these bounds.
const COLUMNS: Range<usize> = 42..120;
/// What a reservation holds, from a little to its most.
const HEIGHTS: [char; 4] = ['▂', '▄', '▆', '█'];
const SUSPENDED: char = '░';
const IDLE: char = '·';

impl Row for ReservationView {
    const HEADINGS: &[&str] = &["ID", "NAME", "OWNER", "QUEUE", "STATE", "START", "END", "REPEAT", "HOLDS"];

    fn cells(&self) -> Vec<String> {
        let extent = extent(self);
        vec![
            self.id.to_string(),
            or_dash(self.name.as_ref()),
            self.owner.clone(),
            self.queue.clone(),
            self.state.as_str().into(),
            local_time(extent.start),
            local_time(extent.end),
            or_dash(self.definition.period()),
            or_dash(resources(&peak(self))),
        ]
    }
}

impl Row for AllocationStep {
    const HEADINGS: &[&str] = &["START", "END", "HOLDS"];

    fn cells(&self) -> Vec<String> {
        vec![local_time(self.start), local_time(self.end), or_dash(resources(&self.held()))]
    }
}

fn extent(ReservationView { allocation, .. }: &ReservationView) -> Range<Timestamp> {
    allocation.first().zip(allocation.last()).map(|(first, last)| first.start..last.end).unwrap_or_default()
}

fn peak(reservation: &ReservationView) -> Resources {
    let mut peak = Resources::default();
    reservation.allocation.iter().for_each(|step| peak.raise_to(&step.held()));
    peak
}

/// The firm yes, as one sentence.
pub fn promise(reservation: &ReservationView) -> String {
    let Range { start, end } = extent(reservation);
    let up_to = if reservation.allocation.len() > 1 { "up to " } else { "" };
    let repeats = repeats(reservation).map(|words| format!(", and again {words}")).unwrap_or_default();
    format!("booked {up_to}{} from {} to {}{repeats}", peak(reservation), local_time(start), local_time(end))
}

fn repeats(ReservationView { definition, .. }: &ReservationView) -> Option<String> {
    let zone = definition.time_zone.as_ref().filter(|_| definition.follows_clocks());
    Some(format!(
        "every {}{}",
        definition.period()?,
        zone.map(|zone| format!(" in {zone}")).unwrap_or_default()
    ))
}

/// What it holds when.
pub fn allocation(reservation: &ReservationView) -> String {
    table(&reservation.allocation)
}

/// The page that `muster reservation show` prints.
pub fn page(it: &ReservationView) -> String {
    let is_active = it.state == ReservationState::Active;
    let head = fields(&[
        ("Reservation", it.id.to_string()),
        ("Name", it.name.clone().unwrap_or_default()),
        ("State", it.state.as_str().into()),
        ("Reason", it.reason.clone().unwrap_or_default()),
        ("Owner", it.owner.clone()),
        ("Users", commas(&it.definition.users)),
        ("Queue", it.queue.clone()),
        ("Share", if is_active { percent(it.share) } else { String::new() }),
        ("Arrival", local_time(it.arrival)),
        ("Deadline", local_time(it.deadline)),
        ("Repeats", repeats(it).unwrap_or_default()),
        ("Stages", it.definition.stages.iter().map(stage).collect::<Vec<_>>().join("; ")),
        ("Nodes", commas(&it.nodes)),
        ("Jobs", commas(&it.jobs)),
    ]);
    format!("{head}\n{}", allocation(it))
}

fn stage(stage: &Stage) -> String {
    let gangs = if stage.together() < stage.tasks() {
        format!(" in gangs of {}", stage.together())
    } else {
        String::new()
    };
    format!(
        "{} of {}{gangs} for {}",
        plural(stage.tasks().into(), "task"),
        stage.shape().request,
        stage.duration
    )
}

/// The table that `muster reservation list` prints, and under it a bar for each over the range asked for.
pub fn timeline(all: &[ReservationView], start: Option<Timestamp>, end: Option<Timestamp>) -> String {
    let now = Timestamp::from(SystemTime::now());
    let start = start.unwrap_or_else(|| all.iter().map(|it| extent(it).start).fold(now, Ord::min));
    // One that repeats is shown doing so.
    let last_end = |it: &ReservationView| extent(it).end + it.definition.period().unwrap_or_default();
    let end = end.unwrap_or_else(|| all.iter().map(last_end).fold(start, Ord::max));

    let labels = all.iter().map(|it| it.id.to_string().chars().count()).max().unwrap_or(0) + 2;
    let columns = usize::from(console::Term::stdout().size().1)
        .saturating_sub(labels)
        .clamp(COLUMNS.start, COLUMNS.end);
    let (from, until) = (local_time(start), local_time(end));
    let scale = format!("{from}{until:>0$}", columns - from.len());
    let bars = all.iter().map(|it| vec![it.id.to_string(), bar(it, start..end, columns)]);
    let marker = cells(start..end, columns).position(|cell| cell.contains(&now));
    let marker = marker.map(|column| vec!["now".into(), format!("{}^", " ".repeat(column))]);
    let reasons =
        all.iter().filter_map(|it| Some(line(&format!("{}: {}", it.id, it.reason.as_ref()?)) + "\n"));
    format!(
        "{}\n{}{}",
        table(all),
        grid(vec!["TIMELINE".into(), scale], bars.chain(marker)),
        reasons.collect::<String>()
    )
}

fn cells(range: Range<Timestamp>, columns: usize) -> impl Iterator<Item = Range<Timestamp>> {
    let edge = move |column| {
        range.start
            + Span((u128::from((range.end - range.start).0) * column as u128 / columns as u128) as u64)
    };
    (0..columns).map(move |column| edge(column)..edge(column + 1))
}

fn bar(reservation: &ReservationView, range: Range<Timestamp>, columns: usize) -> String {
    let (most, period) = (peak(reservation), reservation.definition.period());
    let draw = |cell: Range<Timestamp>| {
        let meets = |step: &&AllocationStep| {
            // The first occurrence that is not over by the start of the cell.
            let over = period.filter(|_| cell.start >= step.end);
            let skipped =
                Span(over.map_or(0, |period| ((cell.start - step.end).0 / period.0 + 1) * period.0));
            step.start + skipped < cell.end && cell.start < step.end + skipped
        };
        match reservation
            .allocation
            .iter()
            .filter(meets)
            .map(|step| step.held().share_of(&most))
            .reduce(f64::max)
        {
            None => IDLE,
            Some(_) if reservation.state == ReservationState::Suspended => SUSPENDED,
            Some(part) => {
                HEIGHTS[((part * HEIGHTS.len() as f64).ceil() as usize).clamp(1, HEIGHTS.len()) - 1]
            }
        }
    };
    cells(range, columns).map(draw).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_bar_shows_how_much_is_held_when_and_repeats() {
        let at = |minute: u32| format!("1970-01-01T00:{minute:02}:00Z");
        let step = |start, end, cpus| json!({"start": at(start), "end": at(end), "cpus": cpus, "memory": 0, "resources": {}});
        let reservation = json!({
            "id": "r", "owner": "ada", "queue": "default", "state": "booked", "arrival": at(0), "deadline": at(5),
            "accepted": 1, "share": 0, "nodes": [], "jobs": [], "allocation": [step(1, 3, 4), step(3, 4, 2)],
            "definition": {"deadline": at(5), "repeat": "5m"},
        });
        let reservation = serde_json::from_value(reservation).unwrap();
        assert_eq!(bar(&reservation, Timestamp(0)..Timestamp(0) + Span::seconds(600), 10), "·██▄··██▄·");
    }
}
