//! The terms on which a volunteer's machine runs strangers' tasks.
//!
//! They come from the machine's owner alone, and hold whatever the servers say. The runner's `sandbox`
//! keeps them.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::anyhow;
use minicbor::{Decode, Encode};
use muster_client::configuration_folder;
use muster_model::{
    Cpus, Device, GPU, OsText, Size,
    wire::{Hello, ToAgent},
};

use crate::settings::Settings;

/// The account that tasks run as where the agent is root.
const ACCOUNT: &str = "nobody";
/// The file in the data folder through which runners know what the others' tasks use.
const TAB: &str = "tab";

#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Confinement {
    /// False if the owner has opted out of the sandbox. The caps still hold.
    #[n(0)]
    pub is_sandboxed: bool,
    /// Folders that stay out of sight even if they lie among the system's.
    #[n(1)]
    pub hidden: Vec<OsText>,
    /// The cores that all tasks share: as few as hold `cpus`.
    #[n(2)]
    pub cores: Vec<u32>,
    /// The caps on all tasks together.
    #[n(3)]
    pub cpus: Cpus,
    #[n(4)]
    pub memory: Size,
    #[n(5)]
    pub disk: Size,
    #[n(6)]
    pub tab: OsText,
    /// The files of each device that the node offers, by its id.
    #[n(7)]
    pub devices: BTreeMap<String, Vec<OsText>>,
}

impl Confinement {
    /// The terms for the node of `hello` if it is a volunteer's. It is left with only the cores that tasks may use.
    pub fn of(settings: &Settings, hello: &mut Hello, data: &Path) -> anyhow::Result<Option<Self>> {
        let is_sandboxed = settings.no_sandbox != Some(true);
        settings.wishes.volunteer.then(|| Self::new(hello, data, is_sandboxed)).transpose()
    }

    /// Captured output lies outside the scratch folders, and must not be a way round the cap on disk.
    pub fn output_limit(&self) -> Size {
        Size(self.disk.0 / 10)
    }

    fn new(hello: &mut Hello, data: &Path, is_sandboxed: bool) -> anyhow::Result<Self> {
        if is_sandboxed {
            crate::runner::try_sandbox().map_err(|cause| {
                anyhow!(
                    "this machine cannot sandbox a volunteer's tasks: {cause:#}. With --no-sandbox it runs them \
                     all the same, and they can then reach your files and your network"
                )
            })?;
        } else {
            tracing::warn!(
                event = "no_sandbox",
                "tasks run with no sandbox, and can reach your files and your network"
            );
        }
        let Hello { capacity, cores, devices, .. } = hello;
        let kept = Vec::from_iter(
            cores.iter().flatten().copied().rev().take(capacity.cpus.0.div_ceil(Cpus::ONE.0) as usize),
        );
        cores.iter_mut().for_each(|group| group.retain(|core| kept.contains(core)));
        cores.retain(|group| !group.is_empty());
        // Some accounts have the root folder for a home.
        let home = env::home_dir().filter(|home| home.parent().is_some());
        let hidden = [Some(data.into()), home, configuration_folder()].into_iter().flatten();
        Ok(Self {
            is_sandboxed,
            hidden: hidden.filter_map(|folder: PathBuf| folder.canonicalize().ok()).map(text).collect(),
            cores: kept,
            cpus: capacity.cpus,
            memory: capacity.memory,
            disk: capacity.disk,
            tab: text(data.join(TAB)),
            devices: devices
                .iter()
                .map(|it| (it.id.clone(), files_of(it).into_iter().map(text).collect()))
                .collect(),
        })
    }
}

/// Gives a volunteer's tasks their one account and a scratch folder, whatever `message` says. Returns
/// whether it is to be heeded.
pub fn impose(message: &mut ToAgent) -> bool {
    match message {
        // For services and gangs the agent itself would use the network, to check health and to find ports.
        ToAgent::Process(..) | ToAgent::Summon(_) => return false,
        ToAgent::Launch(launch) => {
            launch.account = ACCOUNT.into();
            launch.staging.get_or_insert_default();
        }
        ToAgent::Read(read) => read.account = ACCOUNT.into(),
        _ => {}
    }
    true
}

fn text(path: PathBuf) -> OsText {
    path.into_os_string().into()
}

/// A device is the file that its id names, or one of NVIDIA's cards.
fn files_of(Device { resource, id, .. }: &Device) -> Vec<PathBuf> {
    if id.starts_with('/') || resource != GPU {
        return Vec::from_iter(id.starts_with('/').then(|| id.into()));
    }
    let cards = fs::read_dir("/proc/driver/nvidia/gpus").into_iter().flatten().flatten();
    let cards = cards.filter_map(|card| fs::read_to_string(card.path().join("information")).ok());
    card_files(id, &Vec::from_iter(cards))
}

/// A card that is known by its number needs the others to be there too, or the numbers would shift.
fn card_files(id: &str, cards: &[String]) -> Vec<PathBuf> {
    let field = |card: &'_ str, name: &str| {
        card.lines().find_map(|line| Some(line.strip_prefix(name)?.trim().to_owned()))
    };
    let is_it = |card: &&String| field(card, "GPU UUID:").is_some_and(|uuid| uuid == id);
    let own = cards.iter().find(is_it).map_or(cards, std::slice::from_ref);
    let minors = own.iter().filter_map(|card| field(card, "Device Minor:"));
    let common = ["ctl", "-uvm", "-uvm-tools"].map(String::from);
    minors.chain(common).map(|name| format!("/dev/nvidia{name}").into()).collect()
}

#[cfg(test)]
mod tests {
    use muster_model::{
        JobId, Ticket,
        gang::{GangAttempt, Ranks, Summons},
    };

    use super::*;

    #[test]
    fn a_volunteer_takes_no_part_in_a_gang() {
        let gang = GangAttempt { job: JobId(1), number: 1 };
        assert!(!impose(&mut ToAgent::Summon(Summons {
            gang,
            first_ticket: Ticket(1),
            ranks: Ranks::from(0..1)
        })));
        assert!(impose(&mut ToAgent::Recorded(1)));
    }

    #[test]
    fn a_card_that_is_known_by_its_uuid_comes_without_the_others() {
        let card = |uuid, minor| format!("Model: \t\t X\nGPU UUID: \t {uuid}\nDevice Minor: \t {minor}\n");
        let cards = [card("GPU-a", 1), card("GPU-b", 0)];
        let common = ["/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools"];
        let expected = |own: &[&str]| Vec::from_iter(own.iter().chain(&common).map(PathBuf::from));
        assert_eq!(card_files("GPU-b", &cards), expected(&["/dev/nvidia0"]));
        assert_eq!(card_files("1", &cards), expected(&["/dev/nvidia1", "/dev/nvidia0"]));
    }
}
