//! The file in which a volunteer's runners tell each other what their tasks use. With it, the owner's caps
//! hold for all tasks together even while the agent is down.

use std::{
    fs::File,
    io,
    os::unix::fs::{FileExt, OpenOptionsExt},
};

use muster_model::{Size, wire::Uptime};

use crate::confinement::Confinement;

/// A runner's line: until when it holds, and each resource's use and request.
type Line = [[u8; 8]; 5];

/// What a task uses of a resource, and what it asked for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Use {
    pub used: Size,
    pub asked: Size,
}

impl Use {
    fn excess(self) -> i128 {
        i128::from(self.used.0) - i128::from(self.asked.0)
    }
}

pub struct Tab {
    /// What it is kept against.
    pub terms: Confinement,
    file: File,
    slot: u32,
}

impl Tab {
    /// Call this before the runner gives up its privileges.
    pub fn open(terms: Confinement, slot: u32) -> io::Result<Self> {
        let file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(terms.tab.as_os_str())?;
        Ok(Self { terms, file, slot })
    }

    /// Enters this runner's use of memory and disk, which counts `until` then.
    pub fn enter(&self, [memory, disk]: [Use; 2], until: Uptime) {
        let line: Line =
            [until.0, memory.used.0, memory.asked.0, disk.used.0, disk.asked.0].map(u64::to_ne_bytes);
        // If the disk is too full even for this, each task is still held to the caps by itself.
        let _ = self.file.write_all_at(line.as_flattened(), u64::from(self.slot) * size_of::<Line>() as u64);
    }

    /// What the other runners' tasks use.
    pub fn others(&self, now: Uptime) -> Vec<[Use; 2]> {
        let length = self.file.metadata().map_or(0, |file| file.len() as usize);
        let mut lines = vec![Line::default(); length / size_of::<Line>()];
        let _ = self.file.read_exact_at(lines.as_flattened_mut().as_flattened_mut(), 0);
        let others = (0..)
            .zip(lines)
            .filter(|&(slot, _)| slot != self.slot)
            .map(|(_, line)| line.map(u64::from_ne_bytes));
        let of = |used, asked| Use { used: Size(used), asked: Size(asked) };
        others
            .filter(|line| line[0] > now.0)
            .map(|line| [of(line[1], line[2]), of(line[3], line[4])])
            .collect()
    }
}

/// What all use together, if that is past the `cap` and no other is further past its request than `own`.
pub fn blame(own: Use, others: impl Iterator<Item = Use> + Clone, cap: Size) -> Option<Size> {
    let total = Size(others.clone().fold(own.used.0, |total, other| total.saturating_add(other.used.0)));
    (total > cap && others.into_iter().all(|other| other.excess() <= own.excess())).then_some(total)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_task_that_is_furthest_past_its_request_is_blamed_while_its_line_holds() {
        let folder = tempfile::tempdir().unwrap();
        let terms =
            Confinement { tab: folder.path().join("tab").into_os_string().into(), ..Default::default() };
        let [large, greedy] = [0, 3].map(|slot| Tab::open(terms.clone(), slot).unwrap());
        let [within, past] =
            [(80, 90), (30, 0)].map(|(used, asked)| Use { used: Size(used), asked: Size(asked) });
        large.enter([within, Use::default()], Uptime(10));
        greedy.enter([past, Use::default()], Uptime(20));
        let verdict =
            |tab: &Tab, own, now| blame(own, tab.others(Uptime(now)).iter().map(|it| it[0]), Size(100));
        assert_eq!((verdict(&large, within, 5), verdict(&greedy, past, 5)), (None, Some(Size(110))));
        assert_eq!(verdict(&greedy, past, 10), None);
    }
}
