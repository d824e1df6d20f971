//! A lane's shelf: a file in memory where the agent puts what runners need to start its tickets.

use std::{
    fs::File,
    io,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::fs::FileExt,
    },
    sync::Arc,
};

use minicbor::{Decode, Encode};
use muster_link::agent::{Recipe, Task};
use muster_model::{Cpus, Digest, OsText, Placeholders, codec, wire::Launch};
use rustix::fs::{MemfdFlags, memfd_create};

use crate::gang::variables::Variables;

/// Where a value lies on a shelf.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Place {
    #[n(0)]
    pub offset: u32,
    #[n(1)]
    pub length: u32,
}

impl Place {
    /// Reads the value from `shelf`.
    pub fn fetch<T: for<'b> Decode<'b, ()>>(self, shelf: &File) -> io::Result<T> {
        let mut bytes = vec![0; self.length as usize];
        shelf.read_exact_at(&mut bytes, self.offset.into())?;
        codec::decode(&bytes).map_err(io::Error::other)
    }
}

/// What sets one task apart from the others of its group, and where the rest is.
#[derive(Debug, Encode, Decode)]
pub struct Particulars {
    #[n(0)]
    pub launch: Place,
    #[n(1)]
    pub environment: Place,
    #[n(2)]
    pub index: u32,
    #[n(3)]
    pub attempt: u32,
    #[n(4)]
    pub entry: Option<OsText>,
    /// The lane's devices and cores, if it has any.
    #[n(5)]
    pub binding: Option<Place>,
    /// What a member is told of its gang.
    #[n(6)]
    pub gang: Option<Variables>,
    /// The folder that a staged task runs in.
    #[n(12)]
    pub scratch: Option<OsText>,
    /// Why it has none, and must fail in its turn.
    #[n(13)]
    pub obstacle: Option<Obstacle>,
}

/// A staged task's folder, or why it could not be laid out.
pub type Scratch = Result<OsText, Obstacle>;

#[derive(Clone, Debug, Encode, Decode)]
pub struct Obstacle {
    #[n(0)]
    pub cause: String,
    #[n(1)]
    pub is_nodes_fault: bool,
}

impl From<io::Error> for Obstacle {
    fn from(error: io::Error) -> Self {
        Self { cause: error.to_string(), is_nodes_fault: true }
    }
}

impl Particulars {
    /// What patterns stand for in this task.
    pub fn placeholders<'a>(&'a self, launch: &'a Launch, node: &'a str) -> Placeholders<'a> {
        let nodes = self.gang.as_ref().and_then(|gang| gang.nodes.as_deref()).unwrap_or(node);
        let (job, group) = (launch.group.job, &launch.group_name);
        let cpus = launch.request.cpus.0.div_ceil(Cpus::ONE.0);
        Placeholders { job, group, task: self.index, attempt: self.attempt, cpus, node, nodes }
    }
}

/// The agent's side of a shelf.
#[derive(Debug)]
pub struct Shelf {
    file: File,
    written: usize,
    unwritten: Vec<u8>,
    last_launch: Option<(Arc<Recipe>, Place)>,
    last_environment: Option<(Digest, Place)>,
    binding: Option<Place>,
}

impl Shelf {
    /// Nothing is ever taken off a shelf, so past this size a lane moves on to a new one.
    const FULL_BYTES: usize = 4 << 20;

    pub fn new() -> io::Result<Self> {
        let file = memfd_create("muster-shelf", MemfdFlags::CLOEXEC)?.into();
        Ok(Self {
            file,
            written: 0,
            unwritten: Vec::new(),
            last_launch: None,
            last_environment: None,
            binding: None,
        })
    }

    /// Adds the [`Particulars`] of `task`, which runners can read after the next [`Self::flush`].
    pub fn put(&mut self, task: &Task, scratch: Option<&Scratch>) -> Place {
        let (launch, environment) = (self.put_launch(task.recipe()), self.put_environment(task.recipe()));
        if self.binding.is_none() && !task.binding().is_empty() {
            self.binding = Some(self.append(task.binding()));
        }
        let (index, attempt, entry) = (task.index(), task.attempt(), task.entry().cloned());
        self.append(&Particulars {
            launch,
            environment,
            index,
            attempt,
            entry,
            binding: self.binding,
            gang: Variables::of(task),
            scratch: scratch.and_then(|it| it.clone().ok()),
            obstacle: scratch.and_then(|it| it.clone().err()),
        })
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.file.write_all_at(&self.unwritten, self.written as u64)?;
        self.written += self.unwritten.len();
        self.unwritten.clear();
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.written + self.unwritten.len() >= Self::FULL_BYTES
    }

    fn put_launch(&mut self, recipe: &Arc<Recipe>) -> Place {
        if let Some((last, place)) = &self.last_launch
            && Arc::ptr_eq(last, recipe)
        {
            return *place;
        }
        let place = self.append(&recipe.launch);
        self.last_launch = Some((recipe.clone(), place));
        place
    }

    fn put_environment(&mut self, recipe: &Recipe) -> Place {
        let digest = recipe.launch.environment;
        let known = self.last_environment.filter(|&(last, _)| last == digest);
        let place = known.map_or_else(|| self.append(&*recipe.environment), |(_, place)| place);
        self.last_environment = Some((digest, place));
        place
    }

    fn append(&mut self, value: &impl Encode<()>) -> Place {
        let start = self.unwritten.len();
        codec::encode_into(value, &mut self.unwritten);
        Place { offset: (self.written + start) as u32, length: (self.unwritten.len() - start) as u32 }
    }
}

impl AsFd for Shelf {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}
