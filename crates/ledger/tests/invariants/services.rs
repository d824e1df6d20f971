//! The commands of services, for streams in which they mix with all the others.

use fastrand::Rng;
use muster_ledger::{Command, Deployment, Plot, SlotChange, Submission, TaskId};
use muster_model::{
    Amount, Cpus, GroupSpec, Groups, JobId, JobKind, JobSpec, OsText, Region, Scope, Size, Span, UserId,
    WorkerSpec,
    service::{Endpoint, Sign, Stage},
};

use super::{Stream, secret};

impl Stream {
    pub(super) fn service_command(&mut self) -> Command {
        match self.random.u8(..20) {
            0..2 => Command::Submit(self.some_service()),
            2..5 => Command::Update(self.some_service_id(), self.some_service()),
            5 | 6 => {
                Command::Scale(self.some_service_id(), [(self.some_name(), self.random.u32(..4))].into())
            }
            7..13 => Command::Deploy(self.some_deployment()),
            13..16 => Command::Slots(self.some_node(), self.some_slot_change()),
            _ => self.some_sign(),
        }
    }

    fn some_name(&mut self) -> String {
        format!("g{}", self.random.u8(..3))
    }

    fn some_service_id(&mut self) -> JobId {
        let services =
            Vec::from_iter(self.ledger.jobs(..).filter(|job| job.service.is_some()).map(|job| job.id));
        let any = self.some_job();
        self.random.choice(services).filter(|_| self.random.u8(..10) > 0).unwrap_or(any)
    }

    fn some_service(&mut self) -> Box<Submission> {
        let command = || muster_model::Command::Shell("true".into());
        let worker = self.sometimes(2, |random| WorkerSpec {
            command: command(),
            max_memory: random.bool().then_some(Size(1 << 30)),
            min_cpus: random.bool().then_some(Cpus(600)),
            one_group: random.u8(..4) == 0,
            ..WorkerSpec::default()
        });
        let region = |random: &mut Rng| {
            let scope = if random.bool() { Scope::Node } else { Scope::Worker };
            vec![Region { name: format!("{scope:?}"), memory: Size(256 << 20), scope }]
        };
        let time = self.sometimes(6, |_| Span::seconds(1));
        let groups = (0..self.random.u8(1..3)).map(|_| {
            let group = GroupSpec {
                command: if worker.is_some() { Default::default() } else { command() },
                count: Some(self.random.u32(..3)),
                cpus: Some(Cpus(250 * self.random.u64(1..3))),
                memory: self.sometimes(2, |_| Size(256 << 20)),
                resources: self.sometimes(6, |_| ("gpu".into(), Amount(300))).into_iter().collect(),
                shared: self.sometimes(2, region),
                max_per_node: self.sometimes(5, |_| 1),
                time,
                ..GroupSpec::default()
            };
            (self.some_name(), group)
        });
        let groups = Groups(groups.collect());
        let after = Vec::from_iter(self.sometimes(10, |_| ()).map(|()| self.some_job()));
        let spec = JobSpec {
            kind: JobKind::Service,
            worker: worker.map(Box::new),
            groups,
            after,
            ..JobSpec::default()
        };
        if spec.check().is_err() {
            return self.some_service();
        }
        let (owner, environment) = (UserId(self.random.u32(..2)), secret(self.random.u8(..3)));
        Submission { owner, key: None, spec, environment, environment_bytes: Some(OsText::default()) }.into()
    }

    fn some_task(&mut self) -> TaskId {
        TaskId { group: self.random.u32(..3), position: self.random.u32(..3) }
    }

    /// It usually covers the tasks that wait.
    fn some_deployment(&mut self) -> Deployment {
        let id = self.some_service_id();
        let job = self.ledger.job(id).filter(|job| job.service.is_some()).cloned();
        let mut tasks = Vec::from_iter(
            job.iter().flat_map(|job| (0..job.groups.len() as u32).flat_map(|it| job.ready_tasks(it))),
        );
        tasks.extend(self.sometimes(10, |_| ()).map(|()| self.some_task()));
        let packed = if job.is_some_and(|job| job.recipe.spec.worker.is_some()) { 2 } else { 1 };
        let node = self.some_node();
        let plots = tasks.chunks(packed).map(|tasks| Plot { node, tasks: tasks.into() }).collect();
        let lanes = self.ledger.node(node).into_iter().flat_map(|node| node.lanes.values());
        let victim = lanes.flat_map(|lane| lane.running()).next().filter(|_| self.random.u8(..6) == 0);
        Deployment {
            job: id,
            plots,
            victims: victim.map(|it| (node, [it.ticket()].into())).into_iter().collect(),
        }
    }

    fn some_slot_change(&mut self) -> SlotChange {
        let (slot, job, task) = (self.random.u32(..4), self.some_service_id(), self.some_task());
        match self.random.u8(..10) {
            0 | 1 => SlotChange::Assign(self.random.bool().then_some(slot), job, vec![task]),
            2..6 => SlotChange::AssignTask(slot, job, task),
            6 => SlotChange::Free(slot),
            7 | 8 => SlotChange::FreeTask(job, task),
            _ => SlotChange::FreeAll,
        }
    }

    fn some_sign(&mut self) -> Command {
        let (node, _, tickets) = self.some_grant();
        let stages =
            [Stage::Waiting, Stage::Started, Stage::Steady, Stage::Steady, Stage::Unhealthy("why".into())];
        let endpoint = Endpoint { host: "host".into(), host_from_afar: None, port: self.random.u16(..3) };
        Command::Signs(
            node,
            vec![Sign { ticket: tickets.first, endpoint, stage: self.random.choice(stages).unwrap() }],
        )
    }
}
