//! `queues` and `queue`.

use clap::{Args, Subcommand};
use muster_client::Error;
use muster_model::{
    Amount, ParseError, Resources, Span,
    api::{ProblemCode, QueueChange, ReservationRulesChange},
    check_name,
};

use super::{Target, examples};
use crate::{
    exit::{BadInput, DONE, Outcome},
    show::{self, Format},
};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum QueueCommand {
    /// Make a queue, or change what the flags name
    #[command(after_help = examples![
        "muster queue set long --share 0.3 --max-time 7d",
        "muster queue set default --max-time 1d --user-limit cpus=64,gpu=4",
        "muster queue set urgent --evict --limit none",
        "muster queue set dedicated --share 0.8 --reservable --user-peak 1",
    ])]
    Set(SetArgs),
    /// Remove a queue that has no unfinished job; its share goes back to the default queue
    #[command(after_help = examples!["muster queue remove long"])]
    Remove {
        /// The queue
        #[arg(value_parser = queue_name)]
        name: String,
    },
}

#[derive(Args)]
pub struct SetArgs {
    /// The queue
    #[arg(value_parser = queue_name)]
    name: String,
    /// The part of the cluster that it is entitled to, from 0 to 1; `default` has what is left [new: 0]
    #[arg(long, allow_negative_numbers = true, value_parser = share)]
    share: Option<Amount>,
    /// The longest time limit, which jobs that give none get
    #[arg(long, value_name = "DURATION|none", value_parser = longest_time)]
    max_time: Option<Span>,
    /// The most that its jobs may hold together, as in cpus=64,memory=1T,gpu=4
    #[arg(long, value_name = "RESOURCES|none")]
    limit: Option<Resources>,
    /// The same for each user
    #[arg(long, value_name = "RESOURCES|none")]
    user_limit: Option<Resources>,
    /// Let its jobs evict those in it of lower priority
    #[arg(long, conflicts_with = "no_evict")]
    evict: bool,
    /// Have priority evict nothing in it, which is the default
    #[arg(long)]
    no_evict: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    reservations: Box<ReservationFlags>,
}

#[derive(Args)]
#[command(next_help_heading = "Reservations (admins are bound by no limit and no notice)")]
struct ReservationFlags {
    /// Let users book its share ahead of time, as they may the default queue's
    #[arg(long, conflicts_with = "no_reservable")]
    reservable: bool,
    /// Take no new reservations
    #[arg(long)]
    no_reservable: bool,
    /// The part of the queue that one user may have booked at any instant [new: 0.5]
    #[arg(long, value_name = "SHARE", allow_negative_numbers = true, value_parser = share)]
    user_peak: Option<Amount>,
    /// The same on average [new: 0.25]
    #[arg(long, value_name = "SHARE", allow_negative_numbers = true, value_parser = share)]
    user_average: Option<Amount>,
    /// The time that the average is taken over [new: 7d]
    #[arg(long, value_name = "DURATION")]
    average_window: Option<Span>,
    /// How far ahead a user must book to displace others' running work [new: 1d]
    #[arg(long, value_name = "DURATION")]
    notice: Option<Span>,
    /// How long reservations are scaled down, when capacity shrinks, before the newest are suspended [new: 5m]
    #[arg(long, value_name = "DURATION")]
    shrink_grace: Option<Span>,
    /// How near a shortage must be for reservations to be suspended [new: 1h]
    #[arg(long, value_name = "DURATION")]
    enforcement_window: Option<Span>,
}

impl ReservationFlags {
    fn change(&self) -> ReservationRulesChange {
        let Self {
            user_peak, user_average, average_window, notice, shrink_grace, enforcement_window, ..
        } = *self;
        let reservable = (self.reservable || self.no_reservable).then_some(self.reservable);
        ReservationRulesChange {
            reservable,
            user_peak,
            user_average,
            average_window,
            notice,
            shrink_grace,
            enforcement_window,
        }
    }
}

fn queue_name(name: &str) -> Result<String, ParseError> {
    check_name("queue", name).map(|()| name.into())
}

fn share(text: &str) -> Result<Amount, &'static str> {
    match text.parse() {
        Ok(share) if share <= Amount::ONE => Ok(share),
        Ok(_) => Err("a share is from 0 to 1, such as 0.8, and this is above 1"),
        Err(_) => Err("a share is a number from 0 to 1, such as 0.8"),
    }
}

fn longest_time(text: &str) -> Result<Span, ParseError> {
    if text.eq_ignore_ascii_case("none") { Ok(Span(0)) } else { text.parse() }
}

pub async fn list(target: &Target, format: Format) -> Outcome {
    format.list(&target.client()?.queues().await?, "no queues")?;
    DONE
}

impl QueueCommand {
    pub async fn run(self, target: &Target) -> Outcome {
        let client = target.client()?;
        match self {
            Self::Set(SetArgs {
                name,
                share,
                max_time,
                limit,
                user_limit,
                evict,
                no_evict,
                format,
                reservations,
            }) => {
                let evict = (evict || no_evict).then_some(evict);
                let change = QueueChange {
                    share,
                    max_time,
                    limit,
                    user_limit,
                    evict,
                    reservations: reservations.change(),
                };
                let queue = client.set_queue(&name, &change).await?;
                format.confirm(&queue, show::sharing::terms(&queue))?;
            }
            Self::Remove { name } => match client.remove_queue(&name).await {
                Ok(()) => show::note(format_args!("queue {name} is removed")),
                Err(Error::Refused(problem)) if problem.code == ProblemCode::NotFound => {
                    return Err(BadInput(problem.message).into());
                }
                Err(error) => return Err(error.into()),
            },
        }
        DONE
    }
}
