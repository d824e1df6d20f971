//! Where a task's standard streams lead: to the runner, to a file that the job names, or nowhere.

mod cap;
mod capture;

use std::{
    fs::{self, File},
    io::{self, PipeReader, PipeWriter},
    os::{
        fd::{AsFd, BorrowedFd},
        unix::fs::OpenOptionsExt,
    },
    path::Path,
};

use muster_model::{OsText, Placeholders, wire::Launch};
use rustix::fs::{OFlags, fcntl_setfl};

pub use self::capture::{Capture, Destination};
use super::failure::Failure;

/// The pattern that discards a stream.
const DISCARD: &[u8] = b"none";

/// What a group's tasks use in turn. Since a task leaves no process behind, its pipes can serve the
/// next one, which saves making them and being woken by their closing.
pub struct Streams {
    null: File,
    /// For standard output and standard error.
    pipes: [(PipeReader, PipeWriter); 2],
}

/// The three descriptors that one task starts with.
pub struct Stdio<'a>([Target<'a>; 3]);

enum Target<'a> {
    Lent(BorrowedFd<'a>),
    Opened(File),
}

impl Streams {
    pub fn new() -> io::Result<Self> {
        let pipes = [io::pipe()?, io::pipe()?];
        for (reader, _) in &pipes {
            fcntl_setfl(reader, OFlags::NONBLOCK)?;
        }
        Ok(Self { null: File::options().read(true).write(true).open("/dev/null")?, pipes })
    }

    /// Opens what `launch` asks for, relative to the current folder.
    pub fn open(&self, launch: &Launch, task: &Placeholders) -> Result<Stdio<'_>, Failure> {
        let target = |pattern: &Option<OsText>, pipe: usize| match pattern {
            None => Ok(self.lend_pipe(pipe)?),
            Some(pattern) if pattern.0 == DISCARD => Ok(Target::Lent(self.null.as_fd())),
            Some(pattern) => {
                let path = task.fill(pattern);
                let path = Path::new(path.as_os_str());
                let file = create(path, launch.append == Some(true));
                file.map(Target::Opened).map_err(|error| Failure::at("write to", path, error))
            }
        };
        Ok(Stdio([Target::Lent(self.null.as_fd()), target(&launch.stdout, 0)?, target(&launch.stderr, 1)?]))
    }

    /// Begins to keep what one task writes to the pipes.
    pub fn capture<'a>(&'a self, destination: Destination<'a>) -> Capture<'a> {
        Capture::new(self.pipes.each_ref().map(|(reader, _)| reader), destination)
    }

    fn lend_pipe(&self, pipe: usize) -> io::Result<Target<'_>> {
        let writer = self.pipes[pipe].1.as_fd();
        // The last task may have left it non-blocking.
        fcntl_setfl(writer, OFlags::empty())?;
        Ok(Target::Lent(writer))
    }
}

impl Stdio<'_> {
    pub fn descriptors(&self) -> [BorrowedFd<'_>; 3] {
        self.0.each_ref().map(|target| match target {
            Target::Lent(fd) => *fd,
            Target::Opened(file) => file.as_fd(),
        })
    }
}

/// Creates a file with its folders, or empties it unless told to `keep` it. Writes append, so two streams can share it.
pub fn create(path: &Path, keep: bool) -> io::Result<File> {
    // Opening a named pipe that has no reader must fail, not hang the runner.
    let open =
        || File::options().write(true).create(true).truncate(!keep).custom_flags(libc::O_NONBLOCK).open(path);
    let file = match (open(), path.parent()) {
        (Err(error), Some(folder)) if error.kind() == io::ErrorKind::NotFound => {
            fs::create_dir_all(folder).and_then(|()| open())?
        }
        (opened, _) => opened?,
    };
    fcntl_setfl(&file, OFlags::APPEND)?;
    Ok(file)
}
