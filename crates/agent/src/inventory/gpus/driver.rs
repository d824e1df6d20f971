//! What NVIDIA's driver says, through NVML.

use nvml_wrapper::{Device, Nvml, error::NvmlError};

/// What a task can be given: a whole card, or one MIG instance of a card.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Card {
    pub uuid: String,
    pub model: String,
    /// The processes that compute on it. Some drivers number them as the host does, even in a container.
    pub pids: Vec<u32>,
}

/// The cards under each of `nvidia-smi`'s indices. An index whose card does not answer has none.
pub type Survey = Vec<Vec<Card>>;

#[derive(Debug)]
pub struct Driver(Nvml);

impl Driver {
    pub fn load() -> Option<Self> {
        match Nvml::init() {
            Ok(nvml) => Some(Self(nvml)),
            Err(NvmlError::LibloadingError(_) | NvmlError::DriverNotLoaded | NvmlError::LibraryNotFound) => {
                None
            }
            Err(error) => {
                tracing::warn!(event = "gpus_not_found", %error, "cannot look for GPUs: {error}");
                None
            }
        }
    }

    /// This blocks, and for long if the driver is in trouble.
    pub fn survey(&self) -> Survey {
        let cards_at = |index| self.0.device_by_index(index).map(|device| cards_of(&device));
        (0..self.0.device_count().unwrap_or(0)).map(|index| cards_at(index).unwrap_or_default()).collect()
    }
}

/// A card in MIG mode computes only through its instances.
fn cards_of(device: &Device) -> Vec<Card> {
    if !device.mig_mode().is_ok_and(|mode| mode.current != 0) {
        return Vec::from_iter(card(device));
    }
    // The count is of places for instances, and some may be vacant.
    let places = 0..device.mig_device_count().unwrap_or(0);
    places.filter_map(|place| card(&device.mig_device_by_index(place).ok()?)).collect()
}

fn card(device: &Device) -> Option<Card> {
    let pids = match device.running_compute_processes() {
        Ok(processes) => processes.iter().map(|process| process.pid).collect(),
        Err(NvmlError::GpuLost | NvmlError::ResetRequired) => return None,
        // The card works, though the driver will not say who uses it.
        Err(_) => Vec::new(),
    };
    Some(Card { uuid: device.uuid().ok()?, model: device.name().unwrap_or_default(), pids })
}
