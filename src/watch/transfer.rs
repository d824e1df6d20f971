//! A progress bar for files on their way.

use indicatif::{ProgressBar, ProgressStyle};
use muster_client::{Client, Error, staging::Progress};
use muster_model::{JobSpec, Size};

use crate::show;

const TEMPLATE: &str = "{msg} {bar:30.green/dim} {bytes}/{total_bytes}  {bytes_per_sec}  {eta} left";

/// A bar that is drawn once there are files, if stderr is a terminal, and wiped when this is dropped.
pub struct Transfer {
    bar: ProgressBar,
    pub progress: Progress,
}

impl Transfer {
    pub fn new(doing: &'static str) -> Self {
        let style = ProgressStyle::with_template(TEMPLATE).expect("the template is valid");
        let bar = ProgressBar::no_length().with_style(style).with_message(doing);
        let shown = bar.clone();
        let progress = Progress::new(move |tally| {
            shown.update(|state| {
                state.set_len(tally.bytes);
                state.set_pos(tally.done);
            });
        });
        Self { bar, progress }
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

/// Uploads a job's inputs, if it has any, with a bar, and says what went.
pub async fn stage(client: &Client, spec: &mut JobSpec) -> Result<(), Error> {
    if spec.groups.0.iter().all(|(_, group)| !group.has_uploads()) {
        return Ok(());
    }
    let transfer = Transfer::new("uploading");
    client.stage(spec, &transfer.progress).await?;
    let tally = transfer.progress.tally();
    drop(transfer);
    if tally.files > 0 {
        let (files, all, new) =
            (show::plural(tally.files, "file"), Size(tally.bytes), Size(tally.bytes - tally.skipped));
        show::note(format_args!("staged {files}, {all}, of which {new} had to be uploaded"));
    }
    Ok(())
}
