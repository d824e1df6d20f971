//! The container image that a task runs in.

use super::{
    GroupSpec, JobSpec,
    check::{Checked, require},
};
use crate::{Labels, limits};

/// The label of a node that has a container runtime, with the value [`Image::PRESENT`].
pub const CONTAINERS_LABEL: &str = "containers";
/// The same of one that has Apptainer.
pub const APPTAINER_LABEL: &str = "apptainer";

/// The name of an image: one in a registry, or a file or folder on the node.
#[derive(Clone, Copy, Debug)]
pub struct Image<'a>(pub &'a str);

impl Image<'_> {
    /// The value of the labels that name a node's runtimes.
    pub const PRESENT: &'static str = "yes";

    /// Variables that say where things are on the submitter's machine. In a container they are the image's,
    /// unless the group sets them.
    pub const OWN_VARIABLES: [&'static str; 12] = [
        "PATH",
        "HOME",
        "TMPDIR",
        "SHELL",
        "LD_LIBRARY_PATH",
        "LD_PRELOAD",
        "PYTHONPATH",
        "PYTHONHOME",
        "VIRTUAL_ENV",
        "CONDA_PREFIX",
        "JAVA_HOME",
        "CUDA_HOME",
    ];

    /// Whether it is of a kind that Podman cannot run.
    pub fn needs_apptainer(self) -> bool {
        self.0.ends_with(".sif")
            || ["/", "./", "../", "oras://", "library://"].iter().any(|it| self.0.starts_with(it))
    }

    /// Checks that no runtime could take the name for anything but a name.
    pub fn check(self) -> Result<(), String> {
        let starts_well =
            self.0.starts_with(|first: char| first.is_ascii_alphanumeric() || "/.".contains(first));
        if !starts_well || self.0.contains(|it: char| it.is_whitespace() || it.is_control()) {
            return Err(format!(
                "{:?} cannot name an image: write one as docker.io/library/python:3 or /images/a.sif",
                self.0
            ));
        }
        Ok(())
    }
}

impl GroupSpec {
    /// The labels that a node must have: those that the group names, and that of a runtime for its image.
    pub(super) fn required_labels(&self) -> Labels {
        let runtime = |image| if Image(image).needs_apptainer() { APPTAINER_LABEL } else { CONTAINERS_LABEL };
        let mut labels = self.requires.clone();
        labels.extend(self.image.as_deref().map(|image| (runtime(image).into(), Image::PRESENT.into())));
        labels
    }

    pub(super) fn check_image(&self) -> Checked {
        let Some(image) = &self.image else { return Ok(()) };
        require(image.len() <= limits::IMAGE_BYTES, "image", || {
            format!("the name of an image may have {} bytes at most", limits::IMAGE_BYTES)
        })?;
        Image(image).check().map_err(|fault| ("image", fault))
    }
}

impl JobSpec {
    /// Has those of [`Image::OWN_VARIABLES`] that the job sets hold in its containers too. Call this before
    /// the submitter's are added.
    pub fn impose_variables_on_images(&mut self) {
        for (_, group) in self.groups.0.iter_mut().filter(|(_, group)| group.image.is_some()) {
            for (name, value) in
                Image::OWN_VARIABLES.iter().filter_map(|&name| self.env.0.get_key_value(&name.into()))
            {
                group.env.0.entry(name.clone()).or_insert_with(|| value.clone());
            }
        }
    }
}
