//! `muster reservation`.

use clap::{Args, Subcommand};
use muster_client::Client;
use muster_model::{
    ReservationId, Timestamp,
    api::{BookingQuery, ReservationView, ReservationsQuery},
    limits,
};

use super::{Target, examples};
use crate::{
    exit::{DONE, Outcome},
    moment,
    reservation::ReservationArgs,
    show::{self, Format},
};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum ReservationCommand {
    /// Print a new id, with which `create` can be repeated safely; it books nothing
    #[command(after_help = examples!["id=$(muster reservation new-id); muster reservation create --id $id paper.toml"])]
    NewId(Format),
    /// Book capacity and print the id, or say why not and which window would work
    #[command(after_help = examples![
        "muster reservation create --count 8 --resource gpu=1 --duration 6h --deadline '2027-01-08 18:00'",
        "muster reservation create --cpus 16 --duration 1h --arrival '2027-01-08 02:30' --deadline '2027-01-08 03:30' --repeat 1d",
        "muster reservation create paper.toml --dry-run",
    ])]
    Create(CreateArgs),
    /// Replace a reservation by a file, or change what the flags name; if that fails, it stays as it is
    #[command(after_help = examples![
        "muster reservation update r-3f9c01d2a4b7 --duration 8h",
        "muster reservation update r-3f9c01d2a4b7 --users ada,bob",
    ])]
    Update(UpdateArgs),
    /// Delete a reservation; its jobs carry on as ordinary ones
    #[command(after_help = examples!["muster reservation delete r-3f9c01d2a4b7"])]
    Delete {
        /// The reservation
        id: ReservationId,
    },
    /// List reservations on a timeline
    #[command(after_help = examples!["muster reservation list", "muster reservation list --start now --end +7d --json"])]
    List(ListArgs),
    /// Show a reservation and what it holds when
    #[command(after_help = examples!["muster reservation show r-3f9c01d2a4b7"])]
    Show {
        /// The reservation
        id: ReservationId,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(Args)]
pub struct CreateArgs {
    /// The id to give it; repeating one with the same definition changes nothing [default: a new one]
    #[arg(long)]
    id: Option<ReservationId>,
    #[command(flatten)]
    booking: BookingArgs,
}

#[derive(Args)]
pub struct UpdateArgs {
    /// The reservation
    id: ReservationId,
    #[command(flatten)]
    booking: BookingArgs,
}

#[derive(Args)]
struct BookingArgs {
    /// Show what would be booked, and book nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    reservation: ReservationArgs,
}

#[derive(Args)]
pub struct ListArgs {
    /// Only those that end after this, as in now or '2027-01-08 09:00'
    #[arg(long, aliases = ["from", "since"], value_name = "TIME", allow_hyphen_values = true, value_parser = moment::parse)]
    start: Option<Timestamp>,
    /// Only those that start by this, as in +7d
    #[arg(long, aliases = ["to", "until"], value_name = "TIME", allow_hyphen_values = true, value_parser = moment::parse)]
    end: Option<Timestamp>,
    /// Only this user's
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Only in this queue
    #[arg(long, value_name = "NAME")]
    queue: Option<String>,
    #[command(flatten)]
    format: Format,
}

fn new_id() -> ReservationId {
    ReservationId::of(muster_client::random())
}

impl ReservationCommand {
    pub async fn run(self, target: &Target) -> Outcome {
        match self {
            Self::NewId(format) => {
                let id = new_id();
                format.print(&serde_json::json!({"id": id}), || format!("{id}\n"))?;
            }
            Self::Create(args) => args.run(target).await?,
            Self::Update(args) => args.run(target).await?,
            Self::Delete { id } => {
                target.client()?.delete_reservation(&id).await?;
                show::note(format_args!("reservation {id} is deleted"));
            }
            Self::List(args) => args.run(&target.client()?).await?,
            Self::Show { id, format } => {
                let reservation = target.client()?.reservation(&id).await?;
                format.print(&reservation, || show::reservation::page(&reservation))?;
            }
        }
        DONE
    }
}

impl CreateArgs {
    async fn run(self, target: &Target) -> anyhow::Result<()> {
        let BookingArgs { dry_run, format, reservation } = self.booking;
        let (id, spec) = (self.id.unwrap_or_else(new_id), reservation.into_spec(None)?);
        let booked = target.client()?.reserve(&id, &spec, BookingQuery { dry_run }).await?;
        if dry_run {
            return rehearsal(&booked, format);
        }
        if !format.json {
            show::note(show::reservation::promise(&booked));
        }
        format.print(&booked, || format!("{id}\n"))
    }
}

impl UpdateArgs {
    async fn run(self, target: &Target) -> anyhow::Result<()> {
        let (BookingArgs { dry_run, format, reservation }, client) = (self.booking, target.client()?);
        let booked = reservation.update(&client, &self.id, BookingQuery { dry_run }).await?;
        if dry_run {
            rehearsal(&booked, format)
        } else {
            format.confirm(&booked, show::reservation::promise(&booked))
        }
    }
}

fn rehearsal(booked: &ReservationView, format: Format) -> anyhow::Result<()> {
    show::note("this would be booked; nothing was changed");
    format.print(booked, || show::reservation::allocation(booked))
}

impl ListArgs {
    async fn run(self, client: &Client) -> anyhow::Result<()> {
        let Self { start, end, user: owner, queue, format } = self;
        let mut query = ReservationsQuery { start, end, owner, queue, ..ReservationsQuery::default() };
        let mut all = Vec::new();
        loop {
            let page = client.reservations(&query).await?;
            query.after = page.last().filter(|_| page.len() == limits::PAGE_ROWS).map(|last| last.id.clone());
            all.extend(page);
            if query.after.is_none() {
                break;
            }
        }
        all.sort_by_key(|it| (it.allocation.first().map(|step| step.start), it.accepted));
        match all.is_empty() || format.json {
            true => format.list(&all, "no reservations"),
            false => show::print(show::reservation::timeline(&all, start, end)).map(drop),
        }
    }
}
