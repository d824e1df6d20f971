//! Finding a job's inputs on the submitter's disk, and uploading them.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs::{self, File},
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use muster_model::{
    Dependencies, GroupSpec, JobSpec, OsText, Staged,
    api::ProblemCode,
    files::{UploadQuery, check_path, for_task, plain_path},
    limits, printable,
};

use super::{Item, Progress, Source, on_disk, refusal};
use crate::{Client, Error};

/// What goes into one bundle: from a folder, some paths for each folder of the bundle.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Wish {
    folder: PathBuf,
    paths: Vec<(String, Vec<Vec<u8>>)>,
}

impl Client {
    /// Uploads the inputs of a job that is about to be submitted, and notes in `spec` what they have
    /// become. Their paths start from its `cwd`. If one is missing, nothing is uploaded.
    pub async fn stage(&self, spec: &mut JobSpec, progress: &Progress) -> Result<(), Error> {
        if spec.groups.0.iter().all(|(_, group)| !group.has_uploads()) {
            return Ok(());
        }
        let dependencies =
            Dependencies::of(&spec.groups).map_err(|fault| ProblemCode::Invalid.because(fault))?;
        let mut wishes = Vec::new();
        for (number, (_, group)) in (0..).zip(&spec.groups.0) {
            let folder =
                PathBuf::from_iter([&spec.cwd, &group.cwd].into_iter().flatten().map(OsText::as_os_str));
            wishes.push(wishes_of(group, folder, spec.own_inputs(&dependencies, number))?);
        }

        let mut found = BTreeMap::new();
        for wish in wishes.iter().flatten().flatten() {
            if !found.contains_key(wish) {
                let own = wish.clone();
                let items = on_disk(move || own.gather()).await?;
                progress.expect(&items);
                found.insert(wish, items);
            }
        }
        let (transfers, mut roots) = (self.transfers(progress), BTreeMap::new());
        for (wish, items) in found {
            roots.insert(wish, transfers.send(UploadQuery::default(), items).await?);
        }
        for ((_, group), wishes) in spec.groups.0.iter_mut().zip(&wishes) {
            let [shared, each, compare] = wishes.each_ref().map(|wish| wish.as_ref().map(|wish| roots[wish]));
            group.verify.iter_mut().for_each(|verify| verify.staged = compare.or(verify.staged));
            if shared.or(each).is_some() {
                group.staged = Some(Staged { shared, each }.into());
            }
        }
        Ok(())
    }
}

/// What all of a group's tasks get, what each does, and what only its comparisons do.
fn wishes_of(group: &GroupSpec, folder: PathBuf, patterns: Vec<Vec<u8>>) -> Result<[Option<Wish>; 3], Error> {
    let (shared, own): (Vec<_>, Vec<_>) = patterns.into_iter().partition(|it| for_task(it, 0) == *it);
    if own.len().saturating_mul(group.tasks() as usize) > limits::FILES_PER_BUNDLE {
        let why = format!("inputs: the tasks of one group may have {} in all", limits::FILES_PER_BUNDLE);
        return Err(ProblemCode::TooLarge.because(why).into());
    }
    let of_task = |position| {
        let index = group.index_at(position);
        (format!("{index}/"), own.iter().map(|pattern| for_task(pattern, index)).collect())
    };
    let each = (!own.is_empty()).then(|| (0..group.tasks()).map(of_task).collect());
    let shared = (!shared.is_empty()).then(|| vec![(String::new(), shared)]);
    let compare = group.compare_file().map(|path| vec![(String::new(), vec![path])]);
    Ok([shared, each, compare].map(|paths| paths.map(|paths| Wish { folder: folder.clone(), paths })))
}

impl Wish {
    fn gather(&self) -> Result<Vec<Item>, Error> {
        let mut items = Vec::new();
        for (prefix, paths) in &self.paths {
            let within = |item: Item| Item { path: [prefix.as_bytes(), &item.path].concat(), ..item };
            items.extend(gather(&self.folder, paths)?.into_iter().map(within));
        }
        Ok(items)
    }
}

/// The files and folders at `paths` in `folder`, with all that is in them.
pub(super) fn gather(folder: &Path, paths: &[Vec<u8>]) -> Result<Vec<Item>, Error> {
    let mut walk = Walk { folder, items: Vec::new(), above: Vec::new() };
    for path in paths.iter().map(|path| plain_path(path)) {
        if !path.is_empty() {
            check_path(&path).map_err(|fault| ProblemCode::Invalid.because(fault))?;
        }
        walk.visit(path)?;
    }
    Ok(walk.items)
}

struct Walk<'a> {
    folder: &'a Path,
    items: Vec<Item>,
    /// Where the folders that the walk is in really are, from the one that was named.
    above: Vec<PathBuf>,
}

impl Walk<'_> {
    fn visit(&mut self, path: Vec<u8>) -> Result<(), Error> {
        let place = self.folder.join(OsStr::from_bytes(&path));
        let shown = PathBuf::from(&*printable(&place.to_string_lossy()));
        let names = self.look(&path, place, &shown).map_err(Error::file("read the input", shown))?;
        let Some(names) = names else { return Ok(()) };
        names.into_iter().try_for_each(|name| self.visit(name))?;
        self.above.pop();
        Ok(())
    }

    /// Notes what is at `path`. If that is a folder, enters it and returns the paths in it.
    fn look(&mut self, path: &[u8], place: PathBuf, shown: &Path) -> io::Result<Option<Vec<Vec<u8>>>> {
        if self.items.len() > limits::FILES_PER_BUNDLE {
            return Err(refusal(format!("there are more than {} files", limits::FILES_PER_BUNDLE)));
        }
        let found = fs::metadata(&place)?;
        // A link that the user has named is meant. One deep in a folder could send anything away unseen.
        if let Some(named) = self.above.first()
            && place.is_symlink()
            && !place.canonicalize()?.starts_with(named)
        {
            return Err(refusal(
                "it is a symbolic link that leads out of the folder; replace it with a copy",
            ));
        }
        if found.is_file() {
            File::open(&place)?;
            let source = Source::of(shown.into(), &found, move || File::open(&place));
            self.items.push(Item { path: path.into(), source: Some(source) });
            return Ok(None);
        }
        let real = place.canonicalize()?;
        if !found.is_dir() {
            return Err(refusal("it is neither a plain file nor a folder"));
        } else if self.above.contains(&real) {
            return Err(refusal("it is a symbolic link to a folder that it lies in"));
        }
        self.above.push(real);
        self.items.extend((!path.is_empty()).then(|| Item { path: path.into(), source: None }));
        let inside =
            |entry: fs::DirEntry| plain_path(&[b"./", path, b"/", entry.file_name().as_bytes()].concat());
        fs::read_dir(&place)?.map(|entry| entry.map(inside)).collect::<Result<_, _>>().map(Some)
    }
}
