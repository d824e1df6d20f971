//! Which answer a request gets, given what the node knows of its gang.

use std::collections::BTreeSet;

use muster_model::{
    OsText, Size,
    codec::Shared,
    gang::{
        Barrier, Deed, Ranks, Roster, Summons, Values,
        member::{Fault, FaultCode},
        ranks_of,
    },
    limits,
    wire::Uptime,
};

use super::{
    Answer,
    barrier::Barriers,
    wish::{Waiter, Wish},
};

/// What a node has heard of an attempt, and has yet to say.
#[derive(Debug, Default)]
pub(super) struct Knowledge {
    pub barriers: Barriers,
    pub values: Values,
    /// What has been put since values last came. More waits for the next, so that puts which are
    /// repeated while the leader is silent do not pile up.
    pub proposed: Values,
    /// The member that brought the attempt down, and how.
    pub fallen: Option<(u32, String)>,
    pub untold: Vec<Deed>,
}

impl Knowledge {
    /// The answer, if there is one yet. Asking again does nothing twice.
    ///
    /// What was done before a member failed stays done, so a success comes before that failure.
    pub fn answer(
        &mut self,
        summons: &Summons,
        roster: &Shared<Roster>,
        waiter: &mut Waiter,
        now: Uptime,
    ) -> Result<Option<Answer>, Fault> {
        let rank = summons.rank_of(waiter.ticket).expect("a waiter is admitted by its rank");
        if let Some(claimed) = waiter.attempt.filter(|&claimed| claimed != summons.gang.number) {
            let current = summons.gang.number;
            let message =
                format!("this request is of attempt {claimed}, and the gang is in attempt {current}");
            return Err(FaultCode::Stale.because(message));
        }
        let answer = match &mut waiter.wish {
            Wish::NextRound(barrier) => {
                check_role(roster, rank, barrier)?;
                Some(Answer::Round(self.barriers.next_round(rank, barrier)))
            }
            Wish::Pass(barrier, round) => {
                check_role(roster, rank, barrier)?;
                let round = *round.get_or_insert_with(|| self.barriers.next_round(rank, barrier));
                let expected =
                    || summons.ranks.among(&ranks_of(&roster.cohorts, barrier.role.as_deref())).len();
                self.pass(rank, barrier, round, expected, now)?.then(|| {
                    match *barrier == Barrier::REGISTRATION {
                        true => Answer::Registered(roster.clone(), rank),
                        false => Answer::Round(round),
                    }
                })
            }
            Wish::Put(key, value) => self.put(key, value, &mut waiter.is_told)?.then_some(Answer::Set),
            Wish::Get(key) => self.values.get(key).cloned().map(Answer::Value),
        };
        match (answer, &self.fallen) {
            (None, Some((rank, how))) => {
                let culprit = Ranks::from_iter([*rank]);
                let message = format!("{} failed: {} {how}", waiter.wish, roster.describe(&culprit));
                Err(FaultCode::MemberFailed.because(message).naming(&culprit))
            }
            (answer, _) => Ok(answer),
        }
    }

    /// Whether the round has been passed. If not, the member has arrived at it.
    fn pass(
        &mut self,
        rank: u32,
        barrier: &Barrier,
        round: u64,
        expected: impl FnOnce() -> u32,
        now: Uptime,
    ) -> Result<bool, Fault> {
        let next = self.barriers.passed(barrier) + 1;
        if round > next {
            return Err(
                FaultCode::Invalid.because(format!("{barrier} is in round {next}, not yet in {round}"))
            );
        }
        match round < next {
            true => self.barriers.heard(rank, barrier, round),
            false => self.barriers.arrive(rank, barrier, expected, now),
        }
        Ok(round < next)
    }

    /// Whether the key has this value. If it has none, the leader is told.
    fn put(&mut self, key: &str, value: &OsText, is_told: &mut bool) -> Result<bool, Fault> {
        match self.values.get(key) {
            Some(set) if set == value => Ok(true),
            Some(_) => {
                Err(FaultCode::Conflict
                    .because(format!("key {key:?} has another value, and is set only once")))
            }
            None if !self.values.has_room_for(key, value) => {
                let (keys, bytes) = (limits::GANG_KEYS, Size(limits::GANG_VALUES_BYTES as u64));
                let message =
                    format!("a gang may have {keys} keys at most, of {bytes} in all with their values");
                Err(FaultCode::TooLarge.because(message))
            }
            None => {
                if !*is_told && self.proposed.put(key, value) {
                    *is_told = true;
                    self.untold.push(Deed::Put(key.into(), value.clone()));
                }
                Ok(false)
            }
        }
    }
}

fn check_role(roster: &Roster, rank: u32, barrier: &Barrier) -> Result<(), Fault> {
    let holds = |role: &&String| roster.cohort_of(rank).is_some_and(|cohort| cohort.roles.contains(role));
    let Some(role) = barrier.role.as_ref().filter(|role| !holds(role)) else { return Ok(()) };
    let roles =
        BTreeSet::from_iter(roster.cohorts.iter().flat_map(|cohort| &cohort.roles).map(String::as_str));
    Err(FaultCode::Invalid.because(match roles.contains(role.as_str()) {
        true => format!("rank {rank} does not hold the role {role}, so it has no place at its barriers"),
        false if roles.is_empty() => format!("there is no role {role:?}: this gang has none"),
        false => format!("there is no role {role:?}: this gang has {}", Vec::from_iter(roles).join(", ")),
    }))
}
